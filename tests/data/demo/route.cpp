#include "demo.h"

int shortestPath(const Words &Rows) {
  std::vector<std::vector<int>> Steps(Rows.size(),
                                      std::vector<int>(Rows[0].size(), -1));
  std::vector<std::pair<size_t, size_t>> Queue{{0, 0}};
  Steps[0][0] = 0;
  for (size_t Next = 0; Next < Queue.size(); ++Next) {
    auto [Y, X] = Queue[Next];
    for (auto [DY, DX] : {std::pair{0, 1}, {1, 0}, {0, -1}, {-1, 0}}) {
      size_t ToY = Y + DY, ToX = X + DX;
      if (ToY >= Rows.size() || ToX >= Rows[0].size() ||
          Rows[ToY][ToX] == '#' || Steps[ToY][ToX] >= 0)
        continue;
      Steps[ToY][ToX] = Steps[Y][X] + 1;
      Queue.emplace_back(ToY, ToX);
    }
  }
  return Steps.back().back();
}
