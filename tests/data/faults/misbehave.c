// Loaded into Clang, this crashes, stalls or eats memory: at once, or in each forked compile.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void crash(void) { raise(SIGSEGV); }
static void stall(void) { sleep(1000); }
static void eat(void) {
  for (int i = 0; i < 64; ++i)
    if (!malloc(1 << 26)) {
      fputs("LLVM ERROR: out of memory\n", stderr);
      abort();
    }
}

__attribute__((constructor)) static void start(void) {
  if (LATER)
    pthread_atfork(NULL, NULL, FAULT);
  else
    FAULT();
}
