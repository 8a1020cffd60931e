//===- Advisor.h - Hands the inliner's decisions to a Decider ---*- C++ -*-===//

#ifndef MLINLINE_ADVISOR_H
#define MLINLINE_ADVISOR_H

#include "advisor/Rules.h"
#include "policy/Policy.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Analysis/InlineAdvisor.h"

#include <map>
#include <memory>

namespace llvm {
class PassBuilder;
} // namespace llvm

namespace mlinline {

/// A call that LLVM could inline and need not.
struct Question {
  const llvm::CallBase &Call;
  const llvm::Function &Caller, &Callee;
  llvm::ArrayRef<int64_t> Features;
  /// What LLVM's own heuristic would answer.
  bool Heuristic;
  /// If not, LLVM would say no without asking a model, and the features are 0.
  bool Asked = true;
};

/// Answers the questions about one module.
class Decider {
public:
  virtual ~Decider() = default;
  virtual bool decide(const Question &Q) = 0;
  /// Hears the answer to a question that a rule has taken.
  virtual void witness(const Question &, Ruling) {}
};

/// Identifies a function's name and its code before inlining, in this source
/// file. A tuned decision is keyed by its caller's and callee's.
uint64_t fingerprint(const llvm::Function &F);

/// Follows a policy: its tuned call sites first, then its network.
class PolicyDecider : public Decider {
public:
  PolicyDecider(const Policy &P, const llvm::Module &M);
  bool decide(const Question &Q) override;
  const std::map<int64_t, unsigned> &askedSites() const { return Asked; }

private:
  const Policy &P;
  llvm::StringMap<uint64_t> Fingerprints;
  std::map<int64_t, unsigned> Asked;
};

/// A module whose inlining is about to start.
struct Start {
  llvm::Module &M;
  llvm::ModuleAnalysisManager &MAM;
  llvm::FunctionAnalysisManager &FAM;
  llvm::InlineParams Params;
  llvm::InlineContext IC;

  /// The kind of link that is optimising it, if any.
  Link link() const;
};

using AdvisorPtr = std::unique_ptr<llvm::InlineAdvisor>;

/// LLVM's own advisor, as if there were no plugin.
AdvisorPtr heuristicAdvisor(const Start &S);
/// For a pipeline's second inliner, which must not undo the first one's work.
AdvisorPtr laterAdvisor(const Start &S);
/// For each inliner of a pipeline that replaces lld's. The first gets nothing,
/// since it is the policy's, or an error if \p S needs lld's own pipeline.
AdvisorPtr enterReplacedPipeline(const Start &S);
/// An advisor that asks \p D what LLVM would ask an embedded model.
AdvisorPtr modelAdvisor(const Start &S, std::unique_ptr<Decider> D);

using AdvisorFactory = AdvisorPtr (*)(const Start &);

void registerAdvisor(llvm::PassBuilder &PB, AdvisorFactory Factory);

} // namespace mlinline

#endif
