//===- Rules.cpp - The decisions that are not a policy's to take ----------===//
//
// Holds.cpp has the survey of a module, and this file judges each call by it.
//
//===----------------------------------------------------------------------===//

#include "advisor/Rules.h"
#include "advisor/Boundaries.h"
#include "advisor/Harmless.h"
#include "advisor/Hazards.h"
#include "advisor/Scope.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// The size from which LLVM keeps a callee's frame out of a recursive caller.
constexpr uint64_t LargeFrameBytes = 1024;

/// A compile leaves these attributes for the link. The first has the size that
/// the function's frame had.
constexpr StringLiteral MarkOfReshaping = "mlinline-reshaped",
                        MarkOfCopying = "mlinline-copied";

/// Whether inlining could take the caller's frame past what it may have.
bool strainsStack(const Function &Caller, const Function &Callee) {
  uint64_t Added = frameBytes(Callee);
  if (!Added || Added >= LargeFrameBytes)
    return Added;
  // -Wframe-larger-than. Half of it is left for spills, which come later.
  uint64_t Limit = Caller.getFnAttributeAsParsedInteger("warn-stack-size");
  return Limit && frameBytes(Caller) + Added > Limit / 2;
}

bool mayNeedTheCall(Rule R) { return Rule::Exempt <= R && R <= Rule::Stack; }

} // namespace

StringRef mlinline::ruleName(Rule R) {
  static constexpr StringLiteral Names[] = {
      "section",        "interrupt",       "no-definition",  "build-check",
      "runtime-helper", "asm-label",       "assembly",       "frame",
      "setjmp",         "instrumentation", "target",         "exempt",
      "unknown",        "thread-local",    "floating-point", "constant-time",
      "stack-wipe",     "recursion",       "stack",          "profile",
      "speed",          "unasked",         "growth"};
  static_assert(std::size(Names) == size_t(Rule::Growth) + 1);
  return Names[size_t(R)];
}

std::optional<Rule> mlinline::concernIn(const Function &F) {
  std::optional<Rule> Least;
  for (const Instruction &I : instructions(F)) {
    if (touchesFloatState(I))
      return Rule::FloatingPoint;
    if (appliesMask(I) || erasesSecret(I))
      return Rule::ConstantTime;
    if (asksForThread(I))
      Least = Rule::ThreadLocal;
    else if (!isKnownInstruction(I))
      return Rule::Unknown;
  }
  return Least;
}

bool Rules::growsRecursion(const CallBase &Call) const {
  StringRef Caller = Call.getCaller()->getName();
  const Function &Callee = *Call.getCalledFunction();
  unsigned Cycle = Cycles.lookup(Caller);
  if (!Cycle)
    return false;
  if (Cycle == Cycles.lookup(Callee.getName()) || frameBytes(Callee))
    return true;
  if (!isSmall(Callee))
    return !isOnlyCall(Callee);
  // LLVM makes no loop of a recursion while a call has a local's address.
  return TailRecursive.contains(Caller) && any_of(Call.args(), [](Value *V) {
           return isa<AllocaInst>(V->stripInBoundsOffsets());
         });
}

/// C++ recurses through chains of inline functions, as in nested destructors.
/// To inline a link without local variables takes a frame out of each level.
bool Rules::shortensRecursion(const CallBase &Call) const {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  return &Caller != &Callee && Callee.hasLinkOnceODRLinkage() &&
         Cycles.lookup(Caller.getName()) == Cycles.lookup(Callee.getName()) &&
         Small.contains(Caller) && !OnlyMarked && !frameBytes(Callee) &&
         !concernIn(Callee) && !differInInstrumentation(Caller, Callee) &&
         !(HasFloatState && holds(Callee, computesWithFloats));
}

/// Whether the heuristic would inline it whatever its size, in a plain build
/// too.
bool Rules::isOnlyCall(const Function &Callee) const {
  return Callee.hasLocalLinkage() && Callee.hasOneUse() &&
         !Earlier.Declined.contains(Callee.getName());
}

std::optional<Rule> Rules::ruleFor(const CallBase &Call) const {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  if (ForAll)
    return ForAll;
  // What a callee holds is looked for anew, since inlining hands it on.
  if (HasLabels && holds(Callee, definesName))
    return Rule::AsmLabel;
  if (HasFrameUses && holds(Callee, usesFrame))
    return Rule::Frame;
  if (auto Held = To.find(Callee.getName()); Held != To.end())
    return Held->second;
  if (auto Held = From.find(Caller.getName()); Held != From.end())
    return Held->second;
  if (auto Held = Earlier.AsTheyAre.find(Caller.getName());
      Held != Earlier.AsTheyAre.end())
    return Held->second;
  if (differInInstrumentation(Caller, Callee))
    return Rule::Instrumentation;
  // A plain build inlines the only call, and a policy may safely keep it.
  std::optional<Rule> Concern = concernIn(Callee);
  if (Concern && !(Concern == Rule::ThreadLocal && isOnlyCall(Callee)))
    return Concern;
  if (HasFloatState && holds(Callee, computesWithFloats))
    return Rule::FloatingPoint;
  if (growsRecursion(Call))
    return Rule::Recursion;
  if (strainsStack(Caller, Callee) ||
      (hasBuffer(Callee) && !isOnlyCall(Callee)))
    return Rule::Stack;
  if (!Small.contains(Caller))
    return Profiled ? Rule::Profile : Rule::Speed;
  if (OnlyMarked && !isMarked(Caller))
    return Rule::Unasked;
  return std::nullopt;
}

void Rules::noteAnswer(CallBase &Call, bool Inline, bool Departs) {
  Function &Caller = *Call.getCaller(), &Callee = *Call.getCalledFunction();
  // The heuristic's own yes may be due to what the policy did to the callee, or
  // to its other calls.
  bool IsDueToPolicy =
      Reshaped.contains(Callee.getName()) ||
      (hasDeparted() && Earlier.Declined.contains(Callee.getName()));
  if (!Departs && !(Inline && IsDueToPolicy))
    return;
  Reshaped.insert(Caller.getName());
  if (!AtLink)
    Caller.addFnAttr(MarkOfReshaping,
                     utostr(FrameBytesAtStart.lookup(Caller.getName())));
  if (Inline)
    Enriched.insert(Caller.getName());
  if (Inline && Departs) {
    Earlier.Declined.insert(Callee.getName());
    if (!AtLink)
      Callee.addFnAttr(MarkOfCopying);
  }
}

/// Takes up what the policy did to \p F in its compile.
void Rules::recall(const Function &F) {
  FrameBytesAtStart[F.getName()] =
      F.getFnAttributeAsParsedInteger(MarkOfReshaping, frameBytes(F));
  if (F.hasFnAttribute(MarkOfReshaping)) {
    Reshaped.insert(F.getName());
    Enriched.insert(F.getName());
  }
  if (F.hasFnAttribute(MarkOfCopying))
    Earlier.Declined.insert(F.getName());
}

bool Rules::isReshaped(const Function &F) const {
  return Settled || Reshaped.contains(F.getName());
}

/// A policy can make a callee look cheaper than a plain compile finds it. Where
/// the harm would lie in inlining, a call is then the safe answer.
bool Rules::isInDoubt(const CallBase &Call, Rule Why) const {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  if (!hasDeparted() ||
      (Bodies.contains(Caller.getName()) && Bodies.contains(Callee.getName())))
    return false;
  bool WasDeclined = Earlier.Declined.contains(Callee.getName());
  if (Why == Rule::AsmLabel &&
      !(Callee.isDiscardableIfUnused() && Callee.hasOneUse()))
    return true;
  if (isPlaced(Callee))
    return WasDeclined;
  uint64_t AddedBytes =
      Cycles.contains(Caller.getName()) ? frameBytes(Callee) : 0;
  if (isReshaped(Callee) &&
      AddedBytes > FrameBytesAtStart.lookup(Callee.getName()))
    return true;
  // A rule for the caller says nothing against this callee.
  if (!mayNeedTheCall(Why) || (!AddedBytes && !To.contains(Callee.getName()) &&
                               !concernIn(Callee) && !hasBuffer(Callee)))
    return false;
  if (isOnlyCall(Callee))
    return false;
  // The policy may have made it the last call, or an argument a constant.
  bool MayKnowMore = Settled || Enriched.contains(Caller.getName());
  return isReshaped(Callee) || (WasDeclined && Callee.hasOneUse()) ||
         (MayKnowMore && any_of(Call.args(), IsaPred<Constant>));
}

std::optional<Ruling> Rules::judge(const CallBase &Call, bool Heuristic) {
  std::optional<Rule> Why = ruleFor(Call);
  if (!Why)
    return std::nullopt;
  if (ForAll)
    return Ruling{*Why, Heuristic};
  if (Settled && (Earlier.AsTheyAre.contains(Call.getCaller()->getName()) ||
                  is_contained({Rule::Section, Rule::Interrupt,
                                Rule::NoDefinition, Rule::BuildCheck,
                                Rule::AsmLabel, Rule::Frame, Rule::Exempt},
                               *Why)))
    return Ruling{*Why, false};
  if (Why == Rule::Recursion && !Heuristic && shortensRecursion(Call))
    return std::nullopt;
  if (!Heuristic)
    Earlier.Declined.insert(Call.getCalledFunction()->getName());
  return Ruling{*Why, Heuristic && !isInDoubt(Call, *Why)};
}
