//===- Estimates.cpp - What inlining a call would do to the code ----------===//
//
// LLVM's costs count instructions, and take no account of a callee's other
// calls or of the caller's other uses of an argument. These count rough bytes
// of x86-64, which serve for other targets too: a network learns the scale.
//
//===----------------------------------------------------------------------===//

#include "advisor/Estimates.h"
#include "advisor/Hazards.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;
using namespace mlinline;

namespace {

constexpr int WrapperInstructions = 16, MaxFollowedInstructions = 256;
constexpr int Neighbourhood = 8, MaxEscapes = 8;

const Value *baseOf(const Value *Pointer) {
  return Pointer->stripInBoundsConstantOffsets();
}

/// Beyond those of an instruction that takes it from a register.
int64_t operandBytes(const Value *V) {
  if (const auto *Number = dyn_cast<ConstantInt>(V))
    return Number->getValue().isSignedIntN(8) ? 1 : 3;
  if (isa<GlobalValue>(baseOf(V)) || isa<ConstantFP>(V))
    return 4;
  return isa<AllocaInst>(baseOf(V)) ? 2 : 0;
}

int64_t callBytes(const CallBase &Call) {
  int64_t Bytes = isa<InvokeInst>(Call) ? 9 : 5;
  for (const Use &Given : Call.args()) {
    const auto *Own = dyn_cast<Argument>(Given);
    if (!Own || Own->getArgNo() != Given.getOperandNo())
      Bytes += 3 + operandBytes(Given);
  }
  return Bytes;
}

int64_t bytesOf(const Instruction &I) {
  if (!makesCode(I) || isa<AssumeInst, NoAliasScopeDeclInst>(I))
    return 0;
  if (isRealCall(I))
    return callBytes(cast<CallBase>(I));
  if (const auto *Address = dyn_cast<GetElementPtrInst>(&I))
    return Address->hasAllConstantIndices() ? 0 : 3;
  if (isa<AllocaInst, ReturnInst, UnreachableInst, ExtractValueInst,
          InsertValueInst, FreezeInst, BitCastInst, PtrToIntInst, IntToPtrInst,
          TruncInst>(I))
    return 0;
  if (isa<PHINode>(I))
    return I.getNumOperands();
  if (isa<ResumeInst>(I))
    return 8;
  if (isa<SwitchInst>(I))
    return 5 * I.getNumSuccessors();
  if (I.isTerminator())
    return I.getNumSuccessors();
  int64_t Bytes = isa<SelectInst>(I) || I.getType()->isFPOrFPVectorTy() ? 5 : 3;
  for (const Value *Operand : I.operands())
    Bytes += operandBytes(Operand);
  return Bytes;
}

/// How many of the users of \p Local hand its address on, besides \p Call.
int64_t escapesOf(const Value &Local, const CallBase &Call) {
  int64_t Escapes = 0;
  unsigned Seen = 0;
  SmallVector<const Value *> Pending{&Local};
  while (!Pending.empty()) {
    const Value *Address = Pending.pop_back_val();
    for (const User *U : Address->users()) {
      const auto *Store = dyn_cast<StoreInst>(U);
      if (++Seen > MaxUses)
        return MaxEscapes;
      if (const auto *Part = dyn_cast<GetElementPtrInst>(U);
          Part && Part->hasAllConstantIndices())
        Pending.push_back(Part);
      else if (Store)
        Escapes += Store->getValueOperand() == Address;
      else
        Escapes += U != &Call && !isa<LoadInst, IntrinsicInst>(U);
    }
  }
  return std::min<int64_t>(Escapes, MaxEscapes);
}

/// A variable that only this call sees can live in registers afterwards.
void followStack(const CallBase &Call, const Function &Callee, Estimates &E) {
  SmallPtrSet<const Value *, 4> Private, OnStack;
  int64_t Least = MaxEscapes;
  for (auto [Given, Taken] : zip(Call.args(), Callee.args())) {
    const Value *Base = baseOf(Given);
    E.call_own_arguments += isa<Argument>(Base);
    if (!isa<AllocaInst>(Base))
      continue;
    int64_t Escapes = escapesOf(*Base, Call);
    Least = std::min(Least, Escapes);
    (Escapes ? OnStack : Private).insert(&Taken);
  }
  if (Private.empty() && OnStack.empty())
    return;
  E.call_stack_sharers = 1 + Least;
  for (const Instruction &I : instructions(Callee)) {
    const Value *Accessed = getLoadStorePointerOperand(&I);
    for (const Value *Operand : I.operands()) {
      const Value *Base = baseOf(Operand);
      if (!Private.contains(Base) && !OnStack.contains(Base))
        continue;
      if (Operand == Accessed || isa<MemIntrinsic>(I))
        ++(Private.contains(Base) ? E.call_private_accesses
                                  : E.call_shared_accesses);
      else if (baseOf(&I) != Base)
        ++E.call_stack_escapes;
    }
  }
}

void describeBody(const Function &Callee, Estimates &E) {
  const Instruction *Last = nullptr;
  for (const Instruction &I : instructions(Callee)) {
    E.callee_bytes += bytesOf(I);
    if (const auto *Return = dyn_cast<ReturnInst>(&I)) {
      E.callee_ends_in_call |= Last && isRealCall(*Last);
      const Value *Result = Return->getReturnValue();
      if (isa_and_present<PHINode, SelectInst>(Result))
        E.callee_constant_results +=
            count_if(cast<User>(Result)->operands(), IsaPred<Constant>);
      E.callee_returns_comparison |= isa_and_present<CmpInst>(Result);
    }
    if (makesCode(I) && (!I.isTerminator() || isa<CallBase>(I)))
      Last = &I;
  }
  E.callee_arguments = Callee.arg_size();
  E.callee_frame_bytes = frameBytes(Callee);
  E.callee_held_values = valuesAcrossCalls(Callee, MaxFollowedInstructions);
}

/// What it would add to inline all the calls that are left.
void sumOverUses(const Function &Callee, Estimates &E) {
  if (usesOf(Callee) == MaxUses) {
    E.growth_everywhere = E.growth_in_reach = MaxUses * E.growth_here;
    return;
  }
  bool Vanishes = true;
  SmallPtrSet<const Function *, 8> Callers;
  for (const Use &U : Callee.uses()) {
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    if (!Call || !Call->isCallee(&U)) {
      Vanishes = false;
      continue;
    }
    const Function &From = *Call->getFunction();
    int64_t Growth = E.callee_bytes - callBytes(*Call);
    E.growth_everywhere += Growth;
    E.growth_in_reach += Growth * (isWrapper(From) ? usesOf(From) : 1);
    E.callee_callers += Callers.insert(&From).second;
    E.callee_cleanup_uses += isCleanup(*Call);
    E.callee_last_uses += isLast(*Call);
    E.callee_invoked_uses += isa<InvokeInst>(Call);
    E.callee_constant_uses += any_of(Call->args(), IsaPred<ConstantData>);
    E.callee_stack_uses += any_of(Call->args(), [](const Value *Given) {
      return isa<AllocaInst>(baseOf(Given));
    });
  }
  E.growth_everywhere -= Vanishes * E.callee_bytes;
  E.growth_in_reach -= Vanishes * E.callee_bytes;
}

/// Code nearby that works on the same object may share loads with the callee.
int64_t neighboursOf(const CallBase &Call) {
  if (Call.arg_empty() || isa<ConstantData>(Call.getArgOperand(0)))
    return 0;
  const Value *Object = baseOf(Call.getArgOperand(0));
  int64_t Count = 0;
  for (bool Forward : {false, true}) {
    const Instruction *I = &Call;
    for (int Left = Neighbourhood;
         Left && (I = Forward ? I->getNextNode() : I->getPrevNode());) {
      if (!makesCode(*I) || isa<GetElementPtrInst>(I))
        continue;
      --Left;
      Count += any_of(I->operands(),
                      [&](const Value *V) { return baseOf(V) == Object; });
    }
  }
  return Count;
}

} // namespace

bool mlinline::makesCode(const Instruction &I) {
  return !I.isDebugOrPseudoInst() && !I.isLifetimeStartOrEnd();
}

bool mlinline::isRealCall(const Instruction &I) {
  return isa<CallBase>(I) && (!isa<IntrinsicInst>(I) || isa<MemIntrinsic>(I));
}

bool mlinline::isCleanup(const CallBase &Call) {
  const BasicBlock &Block = *Call.getParent();
  return Block.isEHPad() ||
         isa<ResumeInst, UnreachableInst>(Block.getTerminator());
}

bool mlinline::isLast(const CallBase &Call) {
  const Instruction *Next = Call.getNextNode();
  while (Next && !makesCode(*Next))
    Next = Next->getNextNode();
  return isa_and_present<ReturnInst>(Next);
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
      const Value *Base = baseOf(Operand);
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

int64_t mlinline::usesOf(const Function &F) {
  return F.hasNUsesOrMore(MaxUses) ? MaxUses : F.getNumUses();
}

bool mlinline::isWrapper(const Function &F) {
  int Left = WrapperInstructions;
  return F.isDiscardableIfUnused() &&
         all_of(instructions(F),
                [&](const Instruction &I) { return Left -= makesCode(I); });
}

Estimates mlinline::estimate(const CallBase &Call) {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  Estimates E;
  describeBody(Callee, E);
  E.call_bytes = callBytes(Call);
  E.growth_here = E.callee_bytes - E.call_bytes;
  sumOverUses(Callee, E);
  followStack(Call, Callee, E);
  E.call_result_unused = !Call.getType()->isVoidTy() && Call.use_empty();
  E.call_neighbours = neighboursOf(Call);
  E.callee_is_weak = Callee.isWeakForLinker();
  E.caller_frame_bytes = frameBytes(Caller);
  E.caller_address_taken = usesOf(Caller) < MaxUses && Caller.hasAddressTaken();
  return E;
}
