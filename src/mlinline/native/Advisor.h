//===- Advisor.h - Hands the inliner's decisions to a Decider ---*- C++ -*-===//

#ifndef MLINLINE_ADVISOR_H
#define MLINLINE_ADVISOR_H

#include "Policy.h"

#include "llvm/ADT/STLFunctionalExtras.h"
#include "llvm/ADT/StringMap.h"

#include <memory>

namespace llvm {
class Function;
class Module;
class PassBuilder;
} // namespace llvm

namespace mlinline {

/// A call that LLVM could inline and need not.
struct Question {
  const llvm::Function &Caller, &Callee;
  llvm::ArrayRef<int64_t> Features;
  /// Computes what LLVM's own heuristic would answer.
  llvm::function_ref<bool()> Heuristic;
};

/// Answers the questions about one module.
class Decider {
public:
  virtual ~Decider() = default;
  virtual bool decide(const Question &Q) = 0;
};

/// Identifies a function's name and its code before inlining, in this source
/// file. A tuned decision is keyed by its caller's and callee's.
uint64_t fingerprint(const llvm::Function &F);

/// Follows a policy: its tuned call sites first, then its network.
class PolicyDecider : public Decider {
public:
  PolicyDecider(const Policy &P, const llvm::Module &M);
  bool decide(const Question &Q) override;

private:
  const Policy &P;
  llvm::StringMap<uint64_t> Fingerprints;
};

/// Called as inlining starts. Null leaves the module to LLVM's own advisor.
using DeciderFactory = std::unique_ptr<Decider> (*)(llvm::Module &);

void registerAdvisor(llvm::PassBuilder &PB, DeciderFactory Factory);

} // namespace mlinline

#endif
