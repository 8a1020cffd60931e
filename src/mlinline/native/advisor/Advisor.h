//===- Advisor.h - Hands the inliner's decisions to a Decider ---*- C++ -*-===//

#ifndef MLINLINE_ADVISOR_H
#define MLINLINE_ADVISOR_H

#include "advisor/Rules.h"
#include "policy/Policy.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Analysis/InlineAdvisor.h"

#include <map>
#include <memory>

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

/// Follows a network: its tuned call sites first, then its weights.
class PolicyDecider : public Decider {
public:
  PolicyDecider(const Network &P, const llvm::Module &M);
  bool decide(const Question &Q) override;
  const std::map<int64_t, unsigned> &askedSites() const { return Asked; }

private:
  const Network &P;
  llvm::StringMap<uint64_t> Fingerprints;
  uint64_t ProgramOffset = 0; // Of its sites' keys: see train/sites.py.
  std::map<int64_t, unsigned> Asked;
};

/// A module whose inlining is about to start.
struct Start {
  llvm::Module &M;
  llvm::ModuleAnalysisManager &MAM;
  llvm::FunctionAnalysisManager &FAM;
  llvm::InlineParams Params;
  llvm::InlineContext IC;
  Precedents &Earlier;
  /// Why no policy belongs in this module, if none does.
  std::optional<Rule> Unfit = std::nullopt;
  /// Whether a rulesAdvisor has been through it.
  bool Settled = false;
  /// The place whose network decides, if the policy has one there.
  const char *Place = place::Compile;
  /// Whether the policy is only for functions whose compile asked for it.
  bool OnlyMarked = false;

  /// The kind of link that is optimising it, if any.
  Link link() const;
};

using AdvisorPtr = std::unique_ptr<llvm::InlineAdvisor>;

/// LLVM's own advisor, as if there were no plugin.
AdvisorPtr heuristicAdvisor(const Start &S);
/// Decides the calls that a rule takes, and keeps all others for a later
/// inliner.
AdvisorPtr rulesAdvisor(const Start &S);
/// An advisor that asks \p D what LLVM would ask an embedded model.
AdvisorPtr modelAdvisor(const Start &S, std::unique_ptr<Decider> D);

/// For measuring: whether decisions are to be those of LLVM's own slot.
bool withoutRules();

} // namespace mlinline

#endif
