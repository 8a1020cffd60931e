//===- Hazards.cpp - Finds code that depends on inlining ------------------===//

#include "advisor/Hazards.h"
#include "advisor/Versions.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Demangle/Demangle.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

#include <map>

using namespace llvm;
using namespace mlinline;

namespace {

bool isMangled(const Function &F) {
  return F.getName().starts_with("_Z") || F.getName().starts_with("?");
}

const InlineAsm *assemblyOf(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  return Call ? dyn_cast<InlineAsm>(Call->getCalledOperand()) : nullptr;
}

Intrinsic::ID intrinsicOf(const Value &V) {
  const auto *Call = dyn_cast<IntrinsicInst>(&V);
  return Call ? Call->getIntrinsicID() : Intrinsic::not_intrinsic;
}

/// Whether \p V comes from __builtin_constant_p or __builtin_object_size.
bool asksOptimiser(const Value &V, unsigned Depth = 6) {
  Intrinsic::ID ID = intrinsicOf(V);
  if (ID == Intrinsic::is_constant || ID == Intrinsic::objectsize)
    return true;
  if (!Depth || !isa<CmpInst, BinaryOperator, CastInst, SelectInst, PHINode,
                     FreezeInst, IntrinsicInst>(V))
    return false;
  const auto &I = cast<Instruction>(V);
  return I.getNumOperands() <= 4 && any_of(I.operands(), [&](const Use &U) {
           return asksOptimiser(*U, Depth - 1);
         });
}

/// Whether enough inlining would make \p V a constant wherever it is used.
/// Each step takes one from \p Steps, which also ends cycles.
bool becomesConstant(const Value &V, int &Steps) {
  if (isa<Constant>(V))
    return true;
  if (--Steps < 0)
    return false;
  if (const auto *Parameter = dyn_cast<Argument>(&V)) {
    const Function &F = *Parameter->getParent();
    return F.isDiscardableIfUnused() && all_of(F.uses(), [&](const Use &U) {
             const auto *Call = dyn_cast<CallBase>(U.getUser());
             return Call && Call->isCallee(&U) && Call->getCalledFunction() &&
                    becomesConstant(*Call->getArgOperand(Parameter->getArgNo()),
                                    Steps);
           });
  }
  if (isa<CmpInst, BinaryOperator, CastInst, SelectInst, PHINode, FreezeInst,
          IntrinsicInst>(V))
    return all_of(cast<Instruction>(V).operands(),
                  [&](const Use &U) { return becomesConstant(*U, Steps); });
  const Function *Callee = calleeOf(V);
  // With several blocks, it may choose among constants by what it reads.
  if (!Callee || Callee->size() != 1)
    return false;
  const auto *Return = dyn_cast<ReturnInst>(Callee->front().getTerminator());
  return Return && becomesConstant(*Return->getReturnValue(), Steps);
}

/// Finds the calls that stand behind a condition which the compiler settles.
class Guards {
public:
  /// With \p Explicit, the condition must ask the optimiser in so many words.
  bool isGuarded(const CallBase &Call, bool Explicit) {
    const BasicBlock *Block = Call.getParent();
    for (const BasicBlock *Before : predecessors(Block))
      if (isSettled(*Before, Explicit))
        return true;
    auto &F = const_cast<Function &>(*Call.getFunction());
    const DominatorTree &Tree = Trees.try_emplace(&F, F).first->second;
    const DomTreeNode *Node = Tree.getNode(Block);
    for (int Left = MaxNesting; Left && Node && Node->getIDom(); --Left) {
      const BasicBlock *Above = Node->getIDom()->getBlock();
      if (Node->getBlock()->getUniquePredecessor() &&
          isSettled(*Above, Explicit))
        return true;
      Node = Node->getIDom();
    }
    return false;
  }

private:
  static constexpr int MaxNesting = 16, MaxSteps = 256;

  static bool isSettled(const BasicBlock &Block, bool Explicit) {
    const Instruction &Last = *Block.getTerminator();
    if (!isa<MLINLINE_CONDITIONAL_BRANCH, SwitchInst>(Last) ||
        Last.getNumSuccessors() < 2)
      return false;
    const Value &Condition = *Last.getOperand(0);
    int Steps = MaxSteps;
    return asksOptimiser(Condition) ||
           (!Explicit && becomesConstant(Condition, Steps));
  }

  std::map<const Function *, DominatorTree> Trees;
};

/// Whether the language's own libraries define it.
bool isRuntime(const Function &F, const TargetLibraryInfo &Library) {
  StringRef Name = F.getName();
  LibFunc Known;
  if (F.isIntrinsic() || Library.getLibFunc(Name, Known))
    return true;
  if (Name.consume_front("_Z"))
    return Name.ltrim("NKRO").starts_with("S");
  return Name.starts_with("__cxa_") || Name.starts_with("__assert") ||
         Name == "abort" || Name == "exit" || Name == "__errno_location";
}

} // namespace

const Function *mlinline::calleeOf(const Value &V) {
  const auto *Call = dyn_cast<CallBase>(&V);
  return Call ? Call->getCalledFunction() : nullptr;
}

bool mlinline::holds(const Function &F, bool (*Hazard)(const Instruction &)) {
  return any_of(instructions(F), Hazard);
}

bool mlinline::makesCode(const Instruction &I) {
  return !I.isDebugOrPseudoInst() && !I.isLifetimeStartOrEnd();
}

bool mlinline::isRealCall(const Instruction &I) {
  return isa<CallBase>(I) && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I));
}

int64_t mlinline::valuesAcrossCalls(const Function &F, int Limit) {
  SmallDenseMap<const Value *, unsigned, 32> CallsBefore, CountedUpTo;
  SmallVector<int64_t> Held;
  for (const Instruction &I : instructions(F)) {
    if (!makesCode(I))
      continue;
    if (!Limit--)
      break;
    for (const Value *Operand : I.operands()) {
      const Value *Base = Operand->stripInBoundsConstantOffsets();
      if (!isa<Argument>(Base) && !CallsBefore.contains(Base))
        continue;
      unsigned &From = CountedUpTo[Base];
      for (From = std::max(From, CallsBefore.lookup(Base)); From < Held.size();)
        ++Held[From++];
    }
    if (isRealCall(I))
      Held.push_back(0);
    if (!isa<AllocaInst>(I))
      CallsBefore[&I] = Held.size();
  }
  return Held.empty() ? 0 : *max_element(Held);
}

bool mlinline::isWrapper(const Function &F) {
  constexpr int WrapperInstructions = 16;
  int Left = WrapperInstructions;
  return F.isDiscardableIfUnused() &&
         all_of(instructions(F),
                [&](const Instruction &I) { return Left -= makesCode(I); });
}

bool mlinline::isSmall(const Function &F) {
  constexpr unsigned MaxInstructions = 100;
  return hasNItemsOrLess(instructions(F), MaxInstructions);
}

bool mlinline::isPlaced(const Function &F) {
  // Clang itself puts the initialisers of C++ globals in these.
  StringRef Section = F.getSection();
  if (Section == ".text.startup" || Section.starts_with("__TEXT,__StaticInit"))
    return false;
  return F.hasSection() || F.hasFnAttribute("implicit-section-name");
}

bool mlinline::isHandler(const Function &F) {
  return F.hasFnAttribute("interrupt") || F.hasFnAttribute("signal") ||
         F.hasFnAttribute("no_caller_saved_registers") ||
         is_contained({CallingConv::X86_INTR, CallingConv::MSP430_INTR,
                       CallingConv::M68k_INTR},
                      F.getCallingConv());
}

bool mlinline::mayLackDefinition(const Function &F, bool AtLink) {
  if (!F.hasAvailableExternallyLinkage())
    return false;
  // ThinLTO gives this linkage to whatever it imports from another file.
  if (AtLink)
    return F.hasFnAttribute(Attribute::InlineHint) && !isMangled(F) &&
           !F.getName().contains(".llvm.");
  if (!isMangled(F))
    return true;
  // `extern template` promises a definition. `gnu_inline` does not.
  std::string Name = demangle(F.getName());
  StringRef Qualified = StringRef(Name).split('(').first;
  return !Qualified.contains('<') && !Qualified.contains("std::");
}

bool mlinline::differInInstrumentation(const Function &A, const Function &B) {
  // Clang gives no stack protector to some functions that it makes up.
  if (A.hasStackProtectorFnAttr() != B.hasStackProtectorFnAttr() &&
      !A.hasSection() && !B.hasSection())
    return true;
  for (Attribute::AttrKind Kind :
       {Attribute::NoProfile, Attribute::NoSanitizeCoverage,
        Attribute::DisableSanitizerInstrumentation})
    if (A.hasFnAttribute(Kind) != B.hasFnAttribute(Kind))
      return true;
  for (StringRef Kind : {"instrument-function-entry-inlined", "fentry-call",
                         "patchable-function-entry", "split-stack"})
    if (A.getFnAttribute(Kind) != B.getFnAttribute(Kind))
      return true;
  return false;
}

uint64_t mlinline::bytesOfLocal(const AllocaInst &Local) {
  auto Size = Local.getAllocationSize(Local.getModule()->getDataLayout());
  return Size ? Size->getKnownMinValue() : 0;
}

uint64_t mlinline::frameBytes(const Function &F) {
  uint64_t Bytes = 0;
  // The inliner keeps them together at the start.
  for (const Instruction &I : F.getEntryBlock()) {
    const auto *Local = dyn_cast<AllocaInst>(&I);
    if (!Local)
      break;
    Bytes += bytesOfLocal(*Local);
  }
  return Bytes;
}

bool mlinline::isAssembly(const Instruction &I) {
  const InlineAsm *Asm = assemblyOf(I);
  return Asm && Asm->hasSideEffects() &&
         !StringRef(Asm->getAsmString()).trim().empty();
}

bool mlinline::definesName(const Instruction &I) {
  const InlineAsm *Asm = assemblyOf(I);
  if (!Asm)
    return false;
  SmallVector<StringRef> Statements;
  SplitString(Asm->getAsmString(), Statements, "\n;");
  for (StringRef Statement : Statements) {
    // A label of digits may repeat, and one with %= differs in each copy.
    while (!(Statement = Statement.ltrim()).empty() &&
           isDigit(Statement.front()))
      Statement = Statement.split(':').second;
    auto [Word, Rest] = getToken(Statement);
    if (Word.contains("${:uid}"))
      continue;
    if (Word.contains(':') || Rest.ltrim().starts_with(":") ||
        is_contained({".macro", ".equiv", ".comm", ".lcomm"}, Word))
      return true;
  }
  return false;
}

bool mlinline::awaitsConstant(const Instruction &I) {
  const InlineAsm *Asm = assemblyOf(I);
  if (!Asm)
    return false;
  auto IsImmediate = [](StringRef Code) {
    return Code.size() == 1 && StringRef("insIJKLMNOPeZ").contains(Code);
  };
  unsigned Next = 0;
  for (const InlineAsm::ConstraintInfo &Constraint : Asm->ParseConstraints())
    if (Constraint.hasArg() && !isa<Constant>(I.getOperand(Next++)) &&
        all_of(Constraint.Codes, IsImmediate))
      return true;
  return false;
}

bool mlinline::usesFrame(const Instruction &I) {
  if (const InlineAsm *Asm = assemblyOf(I)) {
    std::string Text = StringRef(Asm->getAsmString()).lower();
    SmallVector<StringRef> Words;
    SplitString(Text, Words, " \t\n;,%()[]{}!+-");
    return any_of(Words, [](StringRef Word) {
      return is_contained({"sp", "msp", "psp", "esp", "rsp", "fp", "ebp", "rbp",
                           "lr", "ra", "x29", "x30"},
                          Word);
    });
  }
  switch (intrinsicOf(I)) {
  case Intrinsic::returnaddress:
  case Intrinsic::addressofreturnaddress:
  case Intrinsic::frameaddress:
  case Intrinsic::sponentry:
  case Intrinsic::eh_dwarf_cfa:
  case Intrinsic::eh_unwind_init:
  case Intrinsic::read_register:
  case Intrinsic::read_volatile_register:
  case Intrinsic::write_register:
    return true;
  default:
    return false;
  }
}

std::vector<const Function *> mlinline::withBuildChecks(const Module &M) {
  const TargetLibraryInfoImpl Names{Triple(M.getTargetTriple())};
  const TargetLibraryInfo Library(Names);
  Guards Found;
  std::vector<const Function *> Holders;
  for (const Function &F : M) {
    bool Diagnosed =
        F.hasFnAttribute("dontcall-error") || F.hasFnAttribute("dontcall-warn");
    if (!Diagnosed && (!F.isDeclaration() || isRuntime(F, Library)))
      continue;
    // A function that any code really uses must be defined somewhere.
    if (!Diagnosed && !all_of(F.users(), [&](const User *U) {
          const auto *Call = dyn_cast<CallBase>(U);
          return Call && Found.isGuarded(*Call, /*Explicit=*/isMangled(F));
        }))
      continue;
    for (const User *U : F.users())
      if (const auto *Call = dyn_cast<CallBase>(U))
        Holders.push_back(Call->getFunction());
  }
  return Holders;
}
