#include "demo.h"

#include <cstdio>

static int expect(const std::string &Found, const std::string &Wanted) {
  if (Found != Wanted)
    std::puts(("found " + Found + ", wanted " + Wanted).c_str());
  return Found != Wanted;
}

int main() {
  return expect(join(buildOrder(split("a>b b>c a>d", ' ')), ""), "cbda") +
         expect(balances(split("x:y:5 y:z:2", ' ')), "x=-5,y=3,z=2") +
         expect(std::to_string(shortestPath(split("..# #.# #..", ' '))), "4") +
         expect(restock(split("+nut -nut -nut -bolt", ' ')), "no nut,no bolt");
}
