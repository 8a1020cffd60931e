#include <stdio.h>
#include <string.h>

#define APART __attribute__((noinline))

static unsigned table[512];

static unsigned mix(unsigned x) { return (x ^ x >> 7) * 2654435761u; }

APART unsigned usual_sum(unsigned seed) {
  for (int i = 0; i < 512; ++i)
    table[i] += mix(seed + i);
  return table[seed % 512];
}

APART static unsigned rare_local(unsigned seed) {
  for (int i = 0; i < 512; ++i)
    table[i] ^= mix(seed * i);
  return table[seed % 512];
}

APART unsigned rare_sum(unsigned seed) {
  for (int i = 0; i < 512; ++i)
    seed += mix(table[i]);
  return seed;
}

APART unsigned rare_once(unsigned seed) { return mix(seed) + 1; }

APART unsigned rare_never(unsigned seed) {
  for (unsigned i = 0; i < seed; ++i)
    table[i % 512] = mix(i) + mix(table[i % 512] * 3);
  for (int i = 0; i < 512; ++i)
    table[i] = mix(table[i]) - mix(seed - i);
  return table[0];
}

int main(int count, char **words) {
  int rare = count > 1 && !strcmp(words[1], "rare");
  unsigned seed = rare_once(count);
  for (int i = 0; i < (rare ? 3 : 2000); ++i)
    seed += usual_sum(seed);
  for (int i = 0; i < (rare ? 500 : 1); ++i)
    seed += rare_sum(seed) + rare_local(seed);
  return printf("%u\n", count > 2 ? rare_never(seed) : seed) < 0;
}
