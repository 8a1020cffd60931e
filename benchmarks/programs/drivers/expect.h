// An assertion that NDEBUG leaves in.
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define EXPECT(Condition)                                                      \
  do {                                                                         \
    if (!(Condition)) {                                                        \
      fputs("failed: " #Condition "\n", stderr);                               \
      exit(1);                                                                 \
    }                                                                          \
  } while (false)
