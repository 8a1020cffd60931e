//===- fuzz_policy.cpp - libFuzzer's entry to the policy reader -----------===//

#include "Policy.h"

#include <cstdio>

using namespace llvm;
using namespace mlinline;

extern "C" int LLVMFuzzerTestOneInput(const char *Data, size_t Size) {
  Expected<Policy> Read = Policy::parse(StringRef(Data, Size));
  if (!Read) {
    toString(Read.takeError());
    return 0;
  }
  static int Accepted;
  if (++Accepted == 10)
    puts("Changed policies get past the reader");
  for (int64_t Value : {INT64_MIN, int64_t(0), INT64_MAX}) {
    Read->decide(std::vector<int64_t>(featureNames().size(), Value));
    Read->site(Value);
  }
  return 0;
}
