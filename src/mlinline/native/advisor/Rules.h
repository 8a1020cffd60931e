//===- Rules.h - The decisions that are not a policy's to take --*- C++ -*-===//
//
// Some code builds, or is right, only because of what LLVM's heuristic happens
// to inline. The rules find it, and leave its calls to the heuristic.
// docs/safety.md has an example for each. They need nothing but LLVM.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_RULES_H
#define MLINLINE_RULES_H

#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSet.h"

#include <optional>

namespace llvm {
class CallBase;
class Function;
class Module;
} // namespace llvm

namespace mlinline {

enum class Rule {
  // These keep a program working.
  Section,
  Interrupt,
  NoDefinition,
  BuildCheck,
  AsmLabel,
  Assembly,
  Frame,
  Setjmp,
  Stack,
  Instrumentation,
  Target,
  // These are about speed, and about what LLVM asks a model.
  Profile,
  Speed,
  Unasked,
  Growth,
};

llvm::StringRef ruleName(Rule R);

struct Ruling {
  Rule Why;
  bool Inline;
};

/// The rules for one run of the inliner over one module.
class Rules {
public:
  /// \p AtLink says that \p M holds code from several source files. \p ForAll
  /// is the rule, if any, that takes all of its calls.
  Rules(const llvm::Module &M, bool AtLink, std::optional<Rule> ForAll);

  std::optional<Rule> ruleFor(const llvm::CallBase &Call) const;

  /// The answer for \p Call, if a rule takes it from the policy. \p Heuristic
  /// is the heuristic's answer for the code as it now stands.
  std::optional<Ruling> judge(const llvm::CallBase &Call, bool Heuristic);

  /// Says that a policy has answered otherwise than the heuristic. From then
  /// on the heuristic may be shown code that a plain compile never has.
  void noteDeparture() { Departed = true; }

  /// Says that an earlier inliner has settled the calls on which the program
  /// may depend. Those that it has left stay calls.
  void noteSettled() { Settled = true; }

  /// Leaves to the heuristic the callers whose compile did not ask for a
  /// policy.
  void keepToMarked() { OnlyMarked = true; }

private:
  void holdBody(const llvm::Function &Root, Rule Why);
  void holdCallers(const llvm::Function &Root, Rule Why);
  void survey(const llvm::Function &F);

  /// By name, since a pass may replace a function. The heuristic decides the
  /// calls that those in From make, and the calls to those in To.
  llvm::StringMap<Rule> From, To;
  /// What holdBody and holdCallers have been through.
  llvm::StringSet<> Bodies, Climbed;
  /// The functions in a named section that the heuristic has declined to copy.
  llvm::StringSet<> Declined;
  std::optional<Rule> ForAll;
  bool AtLink, Profiled;
  bool HasLabels = false, HasFrameUses = false, Departed = false,
       Settled = false, OnlyMarked = false;
};

} // namespace mlinline

#endif
