// Runs SQL in a database in memory, and checks the results.
#include "expect.h"

#include "duckdb.hpp"

int main() {
  duckdb::DuckDB Database;
  duckdb::Connection Session(Database);
  auto Runs = [&](const char *Sql) { return Session.Query(Sql)->success; };
  auto Gives = [&](const char *Sql, const char *Expected) {
    auto Result = Session.Query(Sql);
    return Result->success && Result->GetValue(0, 0).ToString() == Expected;
  };
  EXPECT(Runs("CREATE TABLE t (n INTEGER PRIMARY KEY, word VARCHAR)"));
  EXPECT(Runs("INSERT INTO t SELECT i, 'w' || (i % 7) FROM range(0, 5000, 1) "
              "AS r(i)"));
  EXPECT(Gives("SELECT sum(n) FROM t", "12497500"));
  EXPECT(Gives("SELECT count(DISTINCT word) FROM t", "7"));
  EXPECT(Gives("SELECT word FROM t GROUP BY word ORDER BY max(n) DESC", "w1"));
  EXPECT(Gives("SELECT count(*) FROM t a JOIN t b ON a.n = 3 * b.n", "1667"));
  EXPECT(Gives("SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY word "
               "ORDER BY n) AS r FROM t) AS s",
               "715"));
  EXPECT(Gives("SELECT regexp_replace(upper('inline'), 'N+E', '')", "INLI"));
  EXPECT(Gives("SELECT DATE '2020-02-28' + 2", "2020-03-01"));
  EXPECT(Runs("BEGIN; DELETE FROM t WHERE n > 9; ROLLBACK"));
  EXPECT(Runs("UPDATE t SET word = 'x' WHERE n < 10"));
  EXPECT(Gives("SELECT count(*) FROM t WHERE word LIKE 'w%'", "4990"));
  EXPECT(!Runs("INSERT INTO t VALUES (1, 'again')"));
  EXPECT(!Runs("SELECT missing FROM t"));
}
