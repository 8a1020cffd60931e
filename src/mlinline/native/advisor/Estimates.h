//===- Estimates.h - What inlining a call would do to the code --*- C++ -*-===//

#ifndef MLINLINE_ESTIMATES_H
#define MLINLINE_ESTIMATES_H

#include "policy/FeatureNames.h"

#include <cstdint>

namespace llvm {
class CallBase;
class Function;
class Instruction;
} // namespace llvm

namespace mlinline {

/// Past this many, going through each call's siblings would take quadratic
/// time.
constexpr unsigned MaxUses = 64;

bool makesCode(const llvm::Instruction &I);
/// Whether it is still a call in the machine's code.
bool isRealCall(const llvm::Instruction &I);
/// Whether its block handles an exception, or does not return.
bool isCleanup(const llvm::CallBase &Call);
/// Whether the function returns right after it.
bool isLast(const llvm::CallBase &Call);
/// The most values that are needed after a call, within the function's first
/// \p Limit instructions. Each takes a register that the function must save.
int64_t valuesAcrossCalls(const llvm::Function &F, int Limit);
/// At most MaxUses.
int64_t usesOf(const llvm::Function &F);
/// Whether it is so small that it will probably be inlined in its turn.
bool isWrapper(const llvm::Function &F);

struct Estimates {
#define FIELD(NAME) int64_t NAME = 0;
  ESTIMATE_ITERATOR(FIELD)
#undef FIELD
};

Estimates estimate(const llvm::CallBase &Call);

} // namespace mlinline

#endif
