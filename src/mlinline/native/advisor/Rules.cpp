//===- Rules.cpp - The decisions that are not a policy's to take ----------===//
//
// To leave one call to the heuristic is not enough. Its answer depends on the
// callee's body, on the arguments and on how many other calls the callee has,
// and a policy's earlier answers change all three. So a rule also holds the
// calls that shape those. No result depends on the order of uses.
//
//===----------------------------------------------------------------------===//

#include "advisor/Rules.h"
#include "advisor/Hazards.h"
#include "advisor/Scope.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// The size from which LLVM keeps a callee's frame out of a recursive caller.
constexpr uint64_t LargeFrameBytes = 1024;

bool holds(const Function &F, bool (*Hazard)(const Instruction &)) {
  return any_of(instructions(F), Hazard);
}

bool mayBeInlined(const Function &F) {
  return !F.isDeclaration() && !F.isInterposable() &&
         !F.hasFnAttribute(Attribute::NoInline);
}

/// Whether inlining could take the caller's frame past what it may have.
bool strainsStack(const Function &Caller, const Function &Callee) {
  uint64_t Added = frameBytes(Callee);
  if (!Added || Added >= LargeFrameBytes)
    return Added;
  // -Wframe-larger-than. Half of it is left for spills, which come later.
  uint64_t Limit = Caller.getFnAttributeAsParsedInteger("warn-stack-size");
  return Limit && frameBytes(Caller) + Added > Limit / 2;
}

} // namespace

StringRef mlinline::ruleName(Rule R) {
  static constexpr StringLiteral Names[] = {
      "section",   "interrupt",       "no-definition", "build-check",
      "asm-label", "assembly",        "frame",         "setjmp",
      "stack",     "instrumentation", "target",        "profile",
      "speed",     "unasked",         "growth"};
  static_assert(std::size(Names) == size_t(Rule::Growth) + 1);
  return Names[size_t(R)];
}

Rules::Rules(const Module &M, bool AtLink, std::optional<Rule> ForAll)
    : ForAll(Triple(M.getTargetTriple()).isBPF() ? Rule::Target : ForAll),
      AtLink(AtLink), Profiled(M.getProfileSummary(/*IsCS=*/false)) {
  for (const Function &F : M)
    if (!F.isDeclaration())
      survey(F);
  // Last, since in a link this rule goes less far down than the others, and no
  // function is gone through twice.
  for (const Function &F : M)
    if (holds(F, awaitsConstant))
      holdCallers(F, Rule::BuildCheck);
  for (const Function *F : withBuildChecks(M))
    holdCallers(*F, Rule::BuildCheck);
}

void Rules::survey(const Function &F) {
  if (isPlaced(F)) {
    To[F.getName()] = Rule::Section;
    holdBody(F, Rule::Section);
  }
  if (isHandler(F))
    holdBody(F, Rule::Interrupt);
  if (mayLackDefinition(F, AtLink))
    holdCallers(F, Rule::NoDefinition);
  if (F.callsFunctionThatReturnsTwice())
    From.try_emplace(F.getName(), Rule::Setjmp);

  HasLabels |= holds(F, definesName);
  bool UsesFrame = holds(F, usesFrame);
  HasFrameUses |= UsesFrame;
  if (UsesFrame || holds(F, isAssembly)) {
    Rule Why = UsesFrame ? Rule::Frame : Rule::Assembly;
    To.try_emplace(F.getName(), Why);
    // One instruction in a main loop must not hold the whole program.
    if (F.hasFnAttribute(Attribute::InlineHint))
      holdBody(F, Why);
    else if (UsesFrame)
      From.try_emplace(F.getName(), Why);
  }
}

/// Holds all that decides what \p Root's code will be.
void Rules::holdBody(const Function &Root, Rule Why) {
  SmallVector<const Function *> Pending{&Root};
  while (!Pending.empty()) {
    const Function &F = *Pending.pop_back_val();
    if (!Bodies.insert(F.getName()).second)
      continue;
    From.try_emplace(F.getName(), Why);
    // The heuristic favours the last call to a local function.
    if (F.hasLocalLinkage())
      To.try_emplace(F.getName(), Why);
    for (const Instruction &I : instructions(F)) {
      const auto *Call = dyn_cast<CallBase>(&I);
      const Function *Callee = Call ? Call->getCalledFunction() : nullptr;
      if (!Callee || !mayBeInlined(*Callee))
        continue;
      // In a link, the way down from a build check's callers would take in the
      // whole program. The check was written for a compile, which sees only
      // what headers define.
      if (AtLink && Why == Rule::BuildCheck &&
          !Callee->hasFnAttribute(Attribute::InlineHint))
        continue;
      // A function that is passed along may end in a direct call. Start-up
      // code calls main in order to leave its section.
      for (const Value *Operand : Call->operands())
        if (const auto *Used = dyn_cast<Function>(Operand))
          if (mayBeInlined(*Used) && Used->getName() != "main")
            Pending.push_back(Used);
    }
  }
}

/// Holds \p Root and its callers, up to those that are emitted in any case.
void Rules::holdCallers(const Function &Root, Rule Why) {
  SmallVector<const Function *> Pending{&Root};
  while (!Pending.empty()) {
    const Function &F = *Pending.pop_back_val();
    To.try_emplace(F.getName(), Why);
    holdBody(F, Why);
    // A link makes nearly all functions local, so the way up would end at main.
    bool MayVanish =
        F.isDiscardableIfUnused() && mayBeInlined(F) &&
        (!AtLink || &F == &Root || F.hasFnAttribute(Attribute::InlineHint));
    if (MayVanish && Climbed.insert(F.getName()).second)
      for (const User *U : F.users())
        if (const auto *Call = dyn_cast<CallBase>(U))
          Pending.push_back(Call->getFunction());
  }
}

std::optional<Rule> Rules::ruleFor(const CallBase &Call) const {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  if (ForAll)
    return ForAll;
  // These two are looked for anew, since inlining hands them on to callers.
  if (HasLabels && holds(Callee, definesName))
    return Rule::AsmLabel;
  if (HasFrameUses && holds(Callee, usesFrame))
    return Rule::Frame;
  if (auto Held = To.find(Callee.getName()); Held != To.end())
    return Held->second;
  if (auto Held = From.find(Caller.getName()); Held != From.end())
    return Held->second;
  if (differInInstrumentation(Caller, Callee))
    return Rule::Instrumentation;
  if (strainsStack(Caller, Callee))
    return Rule::Stack;
  if (!Caller.hasOptSize())
    return Profiled ? Rule::Profile : Rule::Speed;
  if (OnlyMarked && !isMarked(Caller))
    return Rule::Unasked;
  return std::nullopt;
}

std::optional<Ruling> Rules::judge(const CallBase &Call, bool Heuristic) {
  std::optional<Rule> Why = ruleFor(Call);
  if (!Why)
    return std::nullopt;
  if (ForAll)
    return Ruling{*Why, Heuristic};
  if (Settled &&
      is_contained({Rule::Section, Rule::Interrupt, Rule::NoDefinition,
                    Rule::BuildCheck, Rule::AsmLabel, Rule::Frame},
                   *Why))
    return Ruling{*Why, false};
  const Function &Callee = *Call.getCalledFunction();
  if (!Heuristic && isPlaced(Callee))
    Declined.insert(Callee.getName());

  // A policy can make a callee look cheaper than a plain compile finds it. In
  // two cases the harm would lie in inlining, so a call is the safe answer.
  bool CopiesLabel = Why == Rule::AsmLabel &&
                     !(Callee.isDiscardableIfUnused() && Callee.hasOneUse());
  bool LeavesSection = Declined.contains(Callee.getName());
  bool Doubtful = Departed && (CopiesLabel || LeavesSection) &&
                  !(Bodies.contains(Call.getCaller()->getName()) &&
                    Bodies.contains(Callee.getName()));
  return Ruling{*Why, Heuristic && !Doubtful};
}
