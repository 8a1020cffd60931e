//===- Rules.h - The decisions that are not a policy's to take --*- C++ -*-===//
//
// Some code builds, or is right, only because of what LLVM's heuristic happens
// to inline, or not to. So a policy decides only where the code is known to be
// harmless, and the rules leave all other calls to the heuristic.
// docs/internals.md has an example for each. They need nothing but LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_RULES_H
#define MLINLINE_RULES_H

#include "advisor/Library.h"
#include "advisor/Scope.h"
#include "policy/Plan.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/PassManager.h"

#include <optional>

namespace llvm {
class CallBase;
class Instruction;
class Value;
} // namespace llvm

namespace mlinline {

enum class Rule {
  // These keep a program working, where that may need a call to be inlined.
  Section,
  Interrupt,
  NoDefinition,
  BuildCheck,
  RuntimeHelper,
  AsmLabel,
  Assembly,
  Frame,
  Setjmp,
  Instrumentation,
  Target,
  // The same, where it may need a call to stay a call.
  Exempt,
  Unknown,
  ThreadLocal,
  FloatingPoint,
  ConstantTime,
  StackWipe,
  Recursion,
  Stack,
  // These are about speed, and about what LLVM asks a model.
  Profile,
  Speed,
  Unasked,
  Growth,
};

llvm::StringRef ruleName(Rule R);

/// Why \p F, with all that has been inlined into it, is not known to be
/// harmless.
std::optional<Rule> concernIn(const llvm::Function &F);

struct Ruling {
  Rule Why;
  bool Inline;
};

/// What the rules have found in a module, for its later inliner and passes.
/// Functions are known by name, since a pass may replace one.
struct Precedents {
  /// The library functions that the passes may know.
  Library Callable;
  /// The callees that the heuristic has declined, and that a rule has kept or a
  /// policy has inlined.
  llvm::StringSet<> Declined;
  /// The functions that a plan's passes and frame pointers leave as they are.
  llvm::StringMap<Rule> AsTheyAre;
  /// The functions whose frames grew too much when the policy was trained.
  llvm::StringSet<> LeftAlone;
  /// The functions whose frames a frame pointer must not enlarge.
  llvm::StringSet<> WithTightFrames;
  /// Whether the plan's options must stay unset. They hold for all functions.
  bool ForbidsOptions = false;
  /// Whether only some of its functions are compiled, to be priced one by one.
  bool IsSliced = false;
};

/// The rules for one run of the inliner over one module.
class Rules {
public:
  /// \p ForAll is the rule, if any, that takes all calls of \p M. \p Settled
  /// says that an earlier inliner has decided the calls on which the program
  /// may depend. Those that it has left stay calls.
  Rules(llvm::Module &M, llvm::FunctionAnalysisManager &FAM, Link In,
        std::optional<Rule> ForAll, Precedents &Earlier, bool Settled);

  std::optional<Rule> ruleFor(const llvm::CallBase &Call) const;

  /// The answer for \p Call, if a rule takes it from the policy. \p Heuristic
  /// is the heuristic's answer for the code as it now stands.
  std::optional<Ruling> judge(const llvm::CallBase &Call, bool Heuristic);

  /// \p Departs says that the answer is not the heuristic's. From then on the
  /// heuristic may be shown code that a plain compile never has.
  void noteAnswer(llvm::CallBase &Call, bool Inline, bool Departs);
  bool hasDeparted() const { return Settled || !Reshaped.empty(); }

  /// Leaves to the heuristic the callers whose compile did not ask for a
  /// policy.
  void keepToMarked() { OnlyMarked = true; }

private:
  void recall(const llvm::Function &F);
  void survey(const llvm::Function &F);
  void surveyRecursion(llvm::Module &M);
  void holdBody(const llvm::Function &Root, Rule Why, bool OnlySmall = false);
  void holdCallers(const llvm::Function &Root, Rule Why);
  void holdWiping(const llvm::Function &Wiper);
  void holdMakersOfMask(const llvm::Value &Mask, unsigned Depth = 4);
  void holdInputs(const llvm::Value &Root, Rule Why);
  void holdOutcome(const llvm::Instruction &Root, Rule Why);

  bool growsRecursion(const llvm::CallBase &Call) const;
  bool shortensRecursion(const llvm::CallBase &Call) const;
  bool isOnlyCall(const llvm::Function &Callee) const;
  bool isReshaped(const llvm::Function &F) const;
  bool isInDoubt(const llvm::CallBase &Call, Rule Why) const;

  /// The heuristic decides the calls that those in From make, and the calls to
  /// those in To.
  llvm::StringMap<Rule> From, To;
  /// What the methods that hold have been through.
  llvm::StringSet<> Bodies, Climbed;
  llvm::DenseSet<const llvm::Value *> Traced, Reached;
  /// For each recursive function, the number of its cycle in the call graph.
  llvm::StringMap<unsigned> Cycles;
  llvm::StringSet<> TailRecursive;
  llvm::StringMap<uint64_t> FrameBytesAtStart;
  /// The functions whose code is no longer that of a plain compile.
  llvm::StringSet<> Reshaped;
  /// Those of them that hold a callee which a plain compile may have kept.
  llvm::StringSet<> Enriched;
  Precedents &Earlier;
  std::optional<Rule> ForAll;
  const SmallCode Small;
  const bool AtLink, Profiled, Settled;
  bool HasLabels = false, HasFrameUses = false, HasFloatState = false,
       OnlyMarked = false;
};

} // namespace mlinline

#endif
