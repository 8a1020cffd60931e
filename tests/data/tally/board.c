#include "tally.h"

static struct Tally ticks = {{1}};
static volatile int seen;

static void on_tick(void) {
  add(&ticks, seen);
  add(&ticks, seen + 1);
  seen = mix(&ticks, 7);
}

void on_reset(void) {
  for (;;)
    seen = count(seen);
}

__attribute__((used,
               section(".vectors"))) static void (*const vectors[])(void) = {
    on_reset, on_tick};
