//===- Choices.h - What a plan does to single functions ---------*- C++ -*-===//

#ifndef MLINLINE_CHOICES_H
#define MLINLINE_CHOICES_H

#include "advisor/Rules.h"

#include "llvm/Support/Error.h"

namespace llvm {
class PassBuilder;
} // namespace llvm

namespace mlinline {

/// Tells the rules which functions of \p M are to be left to the heuristic.
void findLeftAlone(llvm::ArrayRef<Plan::Choice> Choices, const llvm::Module &M,
                   Precedents &Earlier);

/// Runs the passes that are chosen for a function of \p M, and has the code
/// generator skip those that are to be skipped.
llvm::Error followChoices(llvm::ArrayRef<Plan::Choice> Choices, llvm::Module &M,
                          llvm::ModuleAnalysisManager &MAM,
                          llvm::PassBuilder &PB, const Precedents &Earlier);

} // namespace mlinline

#endif
