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
  EXPECT(Runs("CREATE TABLE d (i INTEGER); INSERT INTO d VALUES (0), (1), (2), "
              "(3), (4), (5), (6), (7), (8), (9)"));
  EXPECT(Runs("INSERT INTO t SELECT i, 'w' || (i % 7) FROM (SELECT a.i + 10 * "
              "b.i + 100 * c.i + 1000 * e.i AS i FROM d a, d b, d c, d e) AS s "
              "WHERE i < 5000"));
  EXPECT(Gives("SELECT CAST(sum(n) AS INTEGER) FROM t", "12497500"));
  EXPECT(Gives("SELECT count(DISTINCT word) FROM t", "7"));
  EXPECT(Gives("SELECT word FROM t GROUP BY word ORDER BY max(n) DESC", "w1"));
  EXPECT(Gives("SELECT count(*) FROM t a JOIN t b ON a.n = 3 * b.n", "1667"));
  EXPECT(Gives("SELECT max(r) FROM (SELECT rank() OVER (PARTITION BY word "
               "ORDER BY n) AS r FROM t) AS s",
               "715"));
  EXPECT(Gives("SELECT regexp_replace(upper('inline'), 'N+E', '')", "INLI"));
  EXPECT(Gives("SELECT extract(doy FROM DATE '2020-03-01')", "61"));
  EXPECT(Runs("BEGIN; DELETE FROM t WHERE n > 9; ROLLBACK"));
  EXPECT(Runs("UPDATE t SET word = 'x' WHERE n < 10"));
  EXPECT(Gives("SELECT count(*) FROM t WHERE word LIKE 'w%'", "4990"));
#ifndef NO_HANDLERS
  EXPECT(!Runs("INSERT INTO t VALUES (1, 'again')"));
  EXPECT(!Runs("SELECT missing FROM t"));
#endif
}
