//===- Boundaries.cpp - Finds code that needs a call to stay one ----------===//

#include "advisor/Boundaries.h"
#include "advisor/Hazards.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// An array of this size can hold a key.
constexpr uint64_t LeastArrayBytes = 16;
constexpr uint64_t LeastFrameBytes = 64;
/// On x86, the address spaces from this one on are those of %gs and %fs.
constexpr unsigned FirstSegment = 256;

StringRef calleeName(const Instruction &I) {
  const Function *Callee = calleeOf(I);
  return Callee ? Callee->getName() : "";
}

/// From the least sure sign of a mask to the surest.
enum class Mask {
  None,
  Passed,      // An argument, or a call's result.
  Spread,      // One bit over all bits, as by `-bit` or `x >> 31`.
  PassedSpread // The same, of a value that was passed.
};

Mask maskIn(const Value *V, unsigned Depth = 5) {
  using namespace PatternMatch;
  if (isa<Argument>(V) || (isa<CallBase>(V) && !isa<IntrinsicInst>(V)))
    return Mask::Passed;
  const auto *I = dyn_cast<Instruction>(V);
  if (!I || !Depth)
    return Mask::None;
  const Value *X = nullptr;
  unsigned SignBit = I->getType()->getScalarSizeInBits() - 1;
  if (match(I, m_Neg(m_Value(X))) ||
      match(I, m_AShr(m_Value(X), m_SpecificInt(SignBit))))
    return maskIn(X, Depth - 1) == Mask::None ? Mask::Spread
                                              : Mask::PassedSpread;
  if (isa<ZExtInst, SExtInst, TruncInst, FreezeInst, ShuffleVectorInst>(I))
    return maskIn(I->getOperand(0), Depth - 1);
  if (match(I, m_c_BinOp(m_Value(X), m_Constant())) ||
      match(I, m_InsertElt(m_Value(), m_Value(X), m_Value())))
    return maskIn(X, Depth - 1);
  return Mask::None;
}

/// As one of the two masks in `(a & mask) | (b & ~mask)` is.
bool isInverted(const Value *V) {
  using namespace PatternMatch;
  return match(V, m_Not(m_Value())) || match(V, m_Add(m_Value(), m_AllOnes()));
}

/// Whether its value goes into an operation with one of these \p Opcodes.
bool feeds(const Instruction &I, ArrayRef<unsigned> Opcodes) {
  return any_of(I.users(), [&](const User *U) {
    const auto &Next = *cast<Instruction>(U);
    return is_contained(Opcodes, Next.getOpcode()) ||
           (isa<ZExtInst, SExtInst, TruncInst>(Next) && feeds(Next, Opcodes));
  });
}

/// Whether the function only fills it, or hands it to one call that may.
bool isNeverRead(const AllocaInst &Local) {
  unsigned Calls = 0;
  SmallVector<const Value *> Pending{&Local};
  SmallPtrSet<const Value *, 8> Seen;
  while (!Pending.empty())
    for (const User *U : Pending.pop_back_val()->users()) {
      if (isa<LoadInst, MemTransferInst>(U))
        return false;
      if (isa<GetElementPtrInst, PHINode>(U) && Seen.insert(U).second)
        Pending.push_back(U);
      if (const auto *Call = dyn_cast<CallBase>(U))
        Calls += !isa<IntrinsicInst>(Call) && !Call->isInlineAsm();
    }
  return Calls <= 1;
}

} // namespace

bool mlinline::asksForThread(const Instruction &I) {
  // Such as the functions behind errno and pthread_self.
  if (const Function *Callee = calleeOf(I))
    if (Callee->isDeclaration() && Callee->doesNotAccessMemory() &&
        Callee->arg_empty() && !I.getType()->isVoidTy())
      return true;
  return any_of(I.operands(), [](const Use &Operand) {
    if (!Operand->getType()->isPointerTy())
      return false;
    const auto *Global = dyn_cast<GlobalValue>(Operand->stripInBoundsOffsets());
    return (Global && Global->isThreadLocal()) ||
           Operand->getType()->getPointerAddressSpace() >= FirstSegment;
  });
}

bool mlinline::touchesFloatState(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  if (!Call)
    return false;
  StringRef Name = calleeName(I);
  if (!Call->isInlineAsm() && !isa<IntrinsicInst>(Call))
    return Name.starts_with("_controlfp") ||
           (Name.starts_with("fe") &&
            (Name.ends_with("round") || Name.ends_with("env") ||
             Name.ends_with("except") || Name.ends_with("exceptflag") ||
             Name == "fesetmode"));
  if (const auto *Asm = dyn_cast<InlineAsm>(Call->getCalledOperand()))
    Name = Asm->getAsmString();
  else if (Call->doesNotAccessMemory() || isa<MemIntrinsic>(Call) ||
           Call->isLifetimeStartOrEnd())
    return false;
  for (StringRef Part : {"mxcsr", "fldcw", "fpscr", "fpcr", "fpsr", "fsrm",
                         "fcsr", ".rounding", ".fpenv", ".fpmode"})
    if (Name.contains_insensitive(Part))
      return true;
  return false;
}

bool mlinline::computesWithFloats(const Instruction &I) {
  auto IsFloat = [](const Value *V) {
    return V->getType()->isFPOrFPVectorTy();
  };
  return isa<BinaryOperator, CastInst, FCmpInst, CallBase>(I) &&
         (IsFloat(&I) || any_of(I.operands(), IsFloat));
}

bool mlinline::appliesMask(const Instruction &I) {
  bool IsAnd = I.getOpcode() == Instruction::And;
  if ((!IsAnd && I.getOpcode() != Instruction::Mul) ||
      I.getType()->getScalarSizeInBits() < 8)
    return false;
  for (unsigned Side : {0, 1}) {
    Mask Kind = maskIn(I.getOperand(Side));
    if (Kind == Mask::PassedSpread && IsAnd)
      return true;
    // Without these conditions, each test of a flag and each index would count.
    if (Kind == Mask::None ||
        (Kind == Mask::Passed && isa<Constant>(I.getOperand(1 - Side))))
      continue;
    bool Chooses = Kind == Mask::Spread || isInverted(I.getOperand(Side));
    if (feeds(I, {Instruction::Xor}) ||
        (IsAnd && feeds(I, {Instruction::Add, Instruction::Sub})) ||
        (IsAnd && Chooses && feeds(I, {Instruction::Or})))
      return true;
  }
  return false;
}

bool mlinline::erasesSecret(const Instruction &I) {
  return is_contained({"explicit_bzero", "__explicit_bzero_chk", "memset_s",
                       "memset_explicit", "explicit_memset"},
                      calleeName(I));
}

bool mlinline::wipesStack(const Function &F) {
  return F.getReturnType()->isVoidTy() &&
         none_of(
             F.args(),
             [](const Argument &A) { return A.getType()->isPointerTy(); }) &&
         any_of(F.getEntryBlock(), [](const Instruction &I) {
           const auto *Local = dyn_cast<AllocaInst>(&I);
           return Local &&
                  (!Local->isStaticAlloca() ||
                   bytesOfLocal(*Local) >= LeastFrameBytes) &&
                  isNeverRead(*Local);
         });
}

bool mlinline::hasBuffer(const Function &F) {
  for (const Instruction &I : F.getEntryBlock()) {
    const auto *Local = dyn_cast<AllocaInst>(&I);
    if (!Local)
      break;
    bool IsArray = Local->getAllocatedType()->isArrayTy();
    if (bytesOfLocal(*Local) >= (IsArray ? LeastArrayBytes : LeastFrameBytes))
      return true;
  }
  // The temporaries of a C++ inline function add up, and its only call gives
  // them to one caller, as the heuristic does with those of a static function.
  return frameBytes(F) >= LeastFrameBytes &&
         !(F.hasLinkOnceODRLinkage() && F.hasOneUse());
}
