//===- fuzz_policy.cpp - libFuzzer's entry to the policy reader -----------===//

#include "policy/Policy.h"

#include "llvm/Support/Endian.h"

#include <cstdio>
#include <cstring>

using namespace llvm;
using namespace mlinline;

static std::string LastAccepted;

extern "C" size_t LLVMFuzzerMutate(char *Data, size_t Size, size_t MaxSize);

/// Few blind changes leave the header valid, so some go to the tensors alone.
extern "C" size_t LLVMFuzzerCustomMutator(char *Data, size_t Size,
                                          size_t MaxSize, unsigned Seed) {
  if (Seed % 4 || LastAccepted.empty() || LastAccepted.size() > MaxSize)
    return LLVMFuzzerMutate(Data, Size, MaxSize);
  Size = LastAccepted.size();
  memcpy(Data, LastAccepted.data(), Size);
  size_t Start = 8 + support::endian::read64le(Data);
  LLVMFuzzerMutate(Data + Start, Size - Start, Size - Start);
  return Size;
}

extern "C" int LLVMFuzzerTestOneInput(const char *Data, size_t Size) {
  Expected<Policy> Read = Policy::parse(StringRef(Data, Size));
  if (!Read) {
    toString(Read.takeError());
    return 0;
  }
  LastAccepted.assign(Data, Size);
  static int Accepted;
  if (++Accepted == 100)
    puts("Changed policies get past the reader");
  for (const Network &Each : Read->Networks)
    for (int64_t Value : {INT64_MIN, int64_t(0), INT64_MAX}) {
      Each.decide(std::vector<int64_t>(featureNames().size(), Value));
      Each.site(Value);
    }
  return 0;
}
