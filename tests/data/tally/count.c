#include "tally.h"

static int walk(struct Tally *t, int from, int step) {
  int total = 0;
  for (int i = from; i < from + step; ++i) {
    add(t, i);
    total += mix(t, step);
  }
  return total;
}

int count(int n) {
  struct Tally t;
  for (volatile int i = 0; i < 8; ++i)
    t.sums[i] = 0;
  add(&t, 3);
  add(&t, n);
  return walk(&t, n, 1) + walk(&t, 2, 1) + mix(&t, 9) + mix(&t, 1);
}

const char *origin(void) { return __FILE__; }
