#include "tally.h"

int spare(int n) {
  struct Tally t = {{n}};
  add(&t, n);
  add(&t, n * n);
  return mix(&t, n);
}
