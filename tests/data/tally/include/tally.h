#ifndef TALLY_H
#define TALLY_H

struct Tally {
  int sums[8];
};

static inline void add(struct Tally *t, int x) {
  t->sums[x & 7] += x;
  t->sums[(x >> 3) & 7] ^= x;
}

static inline int mix(const struct Tally *t, int x) {
  return x > 4 ? t->sums[1] * x + t->sums[2] : t->sums[3] - x;
}

int count(int n);
int spare(int n);
const char *origin(void);

#endif
