//===- Holds.cpp - Surveys a module for the calls that the rules take -----===//
//
// To leave one call to the heuristic is not enough. Its answer depends on the
// callee's body, on the arguments and on how many other calls the callee has,
// and a policy's earlier answers change all three. So a rule also holds the
// calls that shape those. No result depends on the order of uses.
//
//===----------------------------------------------------------------------===//

#include "advisor/Boundaries.h"
#include "advisor/Harmless.h"
#include "advisor/Hazards.h"
#include "advisor/Rules.h"
#include "advisor/Runtime.h"
#include "advisor/Scope.h"

#include "llvm/ADT/SCCIterator.h"
#include "llvm/Analysis/CallGraph.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace mlinline;

namespace {

bool mayBeInlined(const Function &F) {
  return !F.isDeclaration() && !F.isInterposable() &&
         !F.hasFnAttribute(Attribute::NoInline);
}

/// Whether it may be a tail call, of which LLVM makes a jump.
bool endsBlock(const CallBase &Call) {
  const Instruction *Last = Call.getParent()->getTerminator();
  return Last->getNumSuccessors() < 2 &&
         none_of(
             make_range(std::next(Call.getIterator()), Last->getIterator()),
             [](const Instruction &I) {
               return makesCode(I) && !isa<BinaryOperator>(I);
             });
}

SmallVector<const CallBase *> callsTo(const Function &F) {
  SmallVector<const CallBase *> Calls;
  for (const User *U : F.users())
    if (const auto *Call = dyn_cast<CallBase>(U))
      if (Call->getCalledFunction() == &F)
        Calls.push_back(Call);
  return Calls;
}

} // namespace

Rules::Rules(Module &M, FunctionAnalysisManager &FAM, Link In,
             std::optional<Rule> ForAll, Precedents &Earlier, bool Settled)
    : Earlier(Earlier),
      ForAll(Triple(M.getTargetTriple()).isBPF() ? Rule::Target : ForAll),
      Small(M), AtLink(In != Link::None),
      Profiled(M.getProfileSummary(/*IsCS=*/false)), Settled(Settled) {
  // The x87 rounds a result when it is stored, and so where a call is made.
  HasFloatState = Triple(M.getTargetTriple()).getArch() == Triple::x86;
  SmallVector<Function *> Defined;
  for (Function &F : M)
    if (!F.isDeclaration())
      Defined.push_back(&F);

  // No function is gone through twice, so the rules that go furthest are first.
  const bool HasLibrary = hasCLibrary(M, In == Link::Full);
  SmallVector<const Function *> Undefined;
  for (Function *F : Defined) {
    survey(*F);
    // glibc's headers have inline copies of atoi and others.
    LibFunc Known;
    if (mayLackDefinition(*F, AtLink) &&
        !(HasLibrary &&
          FAM.getResult<TargetLibraryAnalysis>(*F).getLibFunc(*F, Known))) {
      To.try_emplace(F->getName(), Rule::NoDefinition);
      holdBody(*F, Rule::NoDefinition);
      Undefined.push_back(F);
    }
  }
  for (const Function *F : Defined)
    if (holds(*F, awaitsConstant))
      holdCallers(*F, Rule::BuildCheck);
  for (const Function *F : withBuildChecks(M))
    holdCallers(*F, Rule::BuildCheck);
  for (const Function *F : Undefined)
    for (const User *U : F->users())
      if (const auto *Use = dyn_cast<Instruction>(U))
        holdOutcome(*Use, Rule::NoDefinition);
  for (const Instruction *I : needingHelpers(M, FAM, In == Link::Full)) {
    holdOutcome(*I, Rule::RuntimeHelper);
    // Strength reduction, which an option turns off, removes multiplications.
    Earlier.ForbidsOptions |= I->getOpcode() == Instruction::Mul;
  }

  const KnownAttributes Attributes(M);
  for (const Function *F : Defined) {
    std::optional<Rule> Why =
        Attributes.cover(*F) ? concernIn(*F) : Rule::Unknown;
    // The calls that a function makes cannot change its thread's address.
    if (Why && Why != Rule::ThreadLocal) {
      To.try_emplace(F->getName(), *Why);
      From.try_emplace(F->getName(), *Why);
    }
    // Other functions are held only for the sake of what is inlined into them.
    auto Held = From.find(F->getName());
    if (!Settled && Held != From.end() &&
        ((Why && Why != Rule::ThreadLocal) ||
         is_contained({Rule::Section, Rule::Interrupt, Rule::Exempt},
                      Held->second)))
      Earlier.AsTheyAre.try_emplace(F->getName(), Held->second);
    if (Why == Rule::ConstantTime)
      for (const Argument &Parameter : F->args())
        holdMakersOfMask(Parameter);
    if (wipesStack(*F))
      holdWiping(*F);
  }
  surveyRecursion(M);
  for (const Function *F : Defined)
    if (Earlier.LeftAlone.contains(F->getName())) {
      To.try_emplace(F->getName(), Rule::Stack);
      holdBody(*F, Rule::Stack, /*OnlySmall=*/true);
      Earlier.AsTheyAre.try_emplace(F->getName(), Rule::Stack);
    }
}

void Rules::survey(const Function &F) {
  if (isPlaced(F)) {
    To[F.getName()] = Rule::Section;
    holdBody(F, Rule::Section);
  }
  if (isExempt(F)) {
    To.try_emplace(F.getName(), Rule::Exempt);
    holdBody(F, Rule::Exempt);
    Earlier.ForbidsOptions = true;
  }
  if (isHandler(F))
    holdBody(F, Rule::Interrupt);
  if (F.callsFunctionThatReturnsTwice())
    From.try_emplace(F.getName(), Rule::Setjmp);

  recall(F);
  HasFloatState |= holds(F, touchesFloatState);
  HasLabels |= holds(F, definesName);
  bool UsesFrame = holds(F, usesFrame);
  HasFrameUses |= UsesFrame;
  if (UsesFrame || holds(F, isAssembly)) {
    Rule Why = UsesFrame ? Rule::Frame : Rule::Assembly;
    To.try_emplace(F.getName(), Why);
    // One instruction in a main loop must not hold the whole program.
    if (F.hasFnAttribute(Attribute::InlineHint))
      holdBody(F, Why);
    else
      From.try_emplace(F.getName(), Why);
  }
}

void Rules::surveyRecursion(Module &M) {
  CallGraph Graph(M);
  unsigned Number = 0;
  for (auto Group = scc_begin(&Graph); !Group.isAtEnd(); ++Group) {
    if (!Group.hasCycle())
      continue;
    ++Number;
    for (const CallGraphNode *Node : *Group)
      Cycles[Node->getFunction()->getName()] = Number;
    auto IsTailRecursion = [&](const Instruction &I) {
      const auto *Call = dyn_cast<CallInst>(&I);
      return Call && Call->getCalledFunction() && endsBlock(*Call) &&
             Cycles.lookup(Call->getCalledFunction()->getName()) == Number;
    };
    for (const CallGraphNode *Node : *Group) {
      const Function &F = *Node->getFunction();
      // In a small function, one more saved register can double the frame.
      if (isSmall(F)) {
        From.try_emplace(F.getName(), Rule::Recursion);
        Earlier.WithTightFrames.insert(F.getName());
      } else if (any_of(instructions(F), IsTailRecursion)) {
        TailRecursive.insert(F.getName());
      }
    }
  }
}

/// Holds all that decides what \p Root's code will be. With \p OnlySmall, a
/// large callee's own calls stay free.
void Rules::holdBody(const Function &Root, Rule Why, bool OnlySmall) {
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
      const Function *Callee = calleeOf(I);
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
      for (const Value *Operand : I.operands())
        if (const auto *Used = dyn_cast<Function>(Operand))
          if (mayBeInlined(*Used) && Used->getName() != "main" &&
              (!OnlySmall || isSmall(*Used)))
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

/// Keeps the frames of its callers' other callees where the wipe reaches them.
void Rules::holdWiping(const Function &Wiper) {
  To[Wiper.getName()] = Rule::StackWipe;
  for (const CallBase *Call : callsTo(Wiper)) {
    const Function &Caller = *Call->getCaller();
    From.try_emplace(Caller.getName(), Rule::StackWipe);
    if (isWrapper(Caller) && Climbed.insert(Caller.getName()).second)
      holdWiping(Caller);
  }
}

/// Holds the calls whose results go into \p Mask by arithmetic alone.
void Rules::holdMakersOfMask(const Value &Mask, unsigned Depth) {
  if (!Depth || !Mask.getType()->isIntegerTy())
    return;
  if (const auto *Parameter = dyn_cast<Argument>(&Mask)) {
    for (const CallBase *Call : callsTo(*Parameter->getParent()))
      holdMakersOfMask(*Call->getArgOperand(Parameter->getArgNo()), Depth - 1);
  } else if (const Function *Maker = calleeOf(Mask)) {
    To.try_emplace(Maker->getName(), Rule::ConstantTime);
  } else if (isa<BinaryOperator, CastInst, FreezeInst>(Mask)) {
    for (const Value *Operand : cast<Instruction>(Mask).operands())
      holdMakersOfMask(*Operand, Depth - 1);
  }
}

/// Holds the calls whose inlining tells the optimiser more about \p Root. For a
/// block, that is whether it is reached.
void Rules::holdInputs(const Value &Root, Rule Why) {
  SmallVector<const Value *> Pending{&Root};
  while (!Pending.empty()) {
    const Value *V = Pending.pop_back_val();
    if (isa<Constant>(V) || !Traced.insert(V).second)
      continue;
    if (const auto *Parameter = dyn_cast<Argument>(V)) {
      const Function &F = *Parameter->getParent();
      if (!mayBeInlined(F) || F.use_empty())
        continue;
      To.try_emplace(F.getName(), Why);
      if (isSmall(F) || F.hasFnAttribute(Attribute::InlineHint))
        holdBody(F, Why, /*OnlySmall=*/true);
      for (const CallBase *Call : callsTo(F))
        Pending.push_back(Call->getArgOperand(Parameter->getArgNo()));
      continue;
    }
    if (const auto *Block = dyn_cast<BasicBlock>(V)) {
      for (const BasicBlock *Before : predecessors(Block)) {
        Pending.push_back(Before);
        const Instruction *Last = Before->getTerminator();
        if (Last->getNumSuccessors() > 1 && !isa<CallBase>(Last))
          Pending.push_back(Last->getOperand(0));
      }
      continue;
    }
    const auto *I = dyn_cast<Instruction>(V);
    if (!I || I->isVolatile())
      continue;
    // A local variable has what is stored in it, here or by a callee.
    if (I->getType()->isPointerTy() &&
        isa<AllocaInst>(I->stripInBoundsOffsets()))
      append_range(Pending, I->users());
    if (const auto *Call = dyn_cast<CallBase>(I)) {
      const Function *Callee = Call->getCalledFunction();
      if (Callee && mayBeInlined(*Callee) && isSmall(*Callee)) {
        To.try_emplace(Callee->getName(), Why);
        holdBody(*Callee, Why, /*OnlySmall=*/true);
      } else if (!Callee || !Callee->isIntrinsic()) {
        continue;
      }
    }
    if (isa<PHINode>(I))
      Pending.push_back(I->getParent());
    for (const Value *Operand : I->operands())
      if (!isa<BasicBlock>(Operand))
        Pending.push_back(Operand);
  }
}

/// Holds the calls that decide whether \p Root is optimised away: because its
/// operands are constants, it is never reached, or its result is not used.
void Rules::holdOutcome(const Instruction &Root, Rule Why) {
  for (const Value *Operand : Root.operands()) {
    const auto *Used = dyn_cast<Function>(Operand);
    if (Used && mayBeInlined(*Used)) {
      To.try_emplace(Used->getName(), Why);
      holdBody(*Used, Why, /*OnlySmall=*/true);
    }
    holdInputs(*Operand, Why);
  }
  SmallVector<const Instruction *> Pending{&Root};
  while (!Pending.empty()) {
    const Instruction &I = *Pending.pop_back_val();
    holdInputs(*I.getParent(), Why);
    const Function &F = *I.getFunction();
    bool IsCheap = isSmall(F) || F.hasFnAttribute(Attribute::InlineHint);
    if ((&I != &Root && !IsCheap) || !Reached.insert(&F).second)
      continue;
    SmallVector<const CallBase *> Calls = callsTo(F);
    if (!Calls.empty() && mayBeInlined(F)) {
      To.try_emplace(F.getName(), Why);
      if (IsCheap)
        holdBody(F, Why, /*OnlySmall=*/true);
    }
    append_range(Pending, Calls);
  }
}
