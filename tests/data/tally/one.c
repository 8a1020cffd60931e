#include "tally.h"

int main(int n, char **words) {
  struct Tally t = {{n}};
  add(&t, n);
  add(&t, words[0][0] != 0);
  return !(count(n) + mix(&t, 5) && *origin());
}
