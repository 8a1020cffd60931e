//===- PluginFeatures.cpp - What LLVM does not tell a model ---------------===//
//
// LLVM's costs count instructions, and take no account of a callee's other
// calls or of the caller's other uses of an argument. The estimates count rough
// bytes of x86-64, which serve for other targets too: a network learns the
// scale.
//
//===----------------------------------------------------------------------===//

#include "advisor/PluginFeatures.h"
#include "advisor/Hazards.h"
#include "advisor/Versions.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// Past this many, going through each call's siblings would take quadratic
/// time.
constexpr unsigned MaxUses = 64;
constexpr int64_t MaxCallerCalls = 8;
constexpr int MaxFollowedInstructions = 256, Neighbourhood = 8, MaxEscapes = 8;

struct Values {
#define FEATURE(GROUP, NAME, TOP) int64_t NAME = 0;
#include "policy/FeatureNames.h"
};

int64_t linkageOf(const Function &F) {
  return F.hasLocalLinkage() ? 0 : F.isDiscardableIfUnused() ? 1 : 2;
}

bool isStd(const Function &F) {
  StringRef Name = F.getName();
  if (!Name.consume_front("_Z"))
    return Name.contains("@std@@");
  Name = Name.ltrim("ZNKRO");
  return Name.starts_with("S") || Name.starts_with("9__gnu_cxx");
}

int64_t callsIn(const Function &Caller) {
  int64_t Count = 0;
  for (const Instruction &I : instructions(Caller))
    if ((Count += isRealCall(I)) == MaxCallerCalls)
      break;
  return Count;
}

/// Whether its block handles an exception, or does not return.
bool isCleanup(const CallBase &Call) {
  const BasicBlock &Block = *Call.getParent();
  return Block.isEHPad() ||
         isa<ResumeInst, UnreachableInst>(Block.getTerminator());
}

/// Whether the function returns right after it.
bool isLast(const CallBase &Call) {
  const Instruction *Next = Call.getNextNode();
  while (Next && !makesCode(*Next))
    Next = Next->getNextNode();
  return isa_and_present<ReturnInst>(Next);
}

int64_t usesOf(const Function &F) {
  return F.hasNUsesOrMore(MaxUses) ? MaxUses : F.getNumUses();
}

const Value *baseOf(const Value *Pointer) {
  return Pointer->stripInBoundsConstantOffsets();
}

bool isOnStack(const Value *Pointer) {
  return isa<AllocaInst>(baseOf(Pointer));
}

/// Beyond those of an instruction that takes it from a register.
int64_t operandBytes(const Value *V) {
  if (const auto *Number = dyn_cast<ConstantInt>(V))
    return Number->getValue().isSignedIntN(8) ? 1 : 3;
  if (isa<GlobalValue>(baseOf(V)) || isa<ConstantFP>(V))
    return 4;
  return isOnStack(V) ? 2 : 0;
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
void followStack(const CallBase &Call, const Function &Callee, Values &V) {
  SmallPtrSet<const Value *, 4> Private, OnStack;
  int64_t Least = MaxEscapes;
  for (auto [Given, Taken] : zip(Call.args(), Callee.args())) {
    const Value *Base = baseOf(Given);
    V.call_own_arguments += isa<Argument>(Base);
    if (!isa<AllocaInst>(Base))
      continue;
    int64_t Escapes = escapesOf(*Base, Call);
    Least = std::min(Least, Escapes);
    (Escapes ? OnStack : Private).insert(&Taken);
  }
  if (Private.empty() && OnStack.empty())
    return;
  V.call_stack_sharers = 1 + Least;
  for (const Instruction &I : instructions(Callee)) {
    const Value *Accessed = getLoadStorePointerOperand(&I);
    for (const Value *Operand : I.operands()) {
      const Value *Base = baseOf(Operand);
      if (!Private.contains(Base) && !OnStack.contains(Base))
        continue;
      if (Operand == Accessed || isa<MemIntrinsic>(I))
        ++(Private.contains(Base) ? V.call_private_accesses
                                  : V.call_shared_accesses);
      else if (baseOf(&I) != Base)
        ++V.call_stack_escapes;
    }
  }
}

void describeBody(const Function &Callee, Values &V) {
  const Instruction *Last = nullptr;
  for (const Instruction &I : instructions(Callee)) {
    V.callee_instructions += makesCode(I);
    V.callee_calls += isRealCall(I);
    V.callee_throwing_calls += isa<CallInst>(I) && I.mayThrow();
    V.callee_landing_pads += I.isEHPad();
    V.callee_allocas += isa<AllocaInst>(I);
    V.callee_loads += isa<LoadInst>(I);
    V.callee_stores += isa<StoreInst>(I);
    V.callee_float_instructions += I.getType()->isFPOrFPVectorTy();
    V.callee_bytes += bytesOf(I);
    if (const auto *Return = dyn_cast<ReturnInst>(&I)) {
      V.callee_ends_in_call |= Last && isRealCall(*Last);
      const Value *Result = Return->getReturnValue();
      if (isa_and_present<PHINode, SelectInst>(Result))
        V.callee_constant_results +=
            count_if(cast<User>(Result)->operands(), IsaPred<Constant>);
      V.callee_returns_comparison |= isa_and_present<CmpInst>(Result);
    }
    if (makesCode(I) && (!I.isTerminator() || isa<CallBase>(I)))
      Last = &I;
  }
  V.callee_arguments = Callee.arg_size();
  V.callee_frame_bytes = frameBytes(Callee);
  V.callee_held_values = valuesAcrossCalls(Callee, MaxFollowedInstructions);
}

/// The growths are what it would add to inline all the calls that are left.
void describeUses(const Function &Callee, const Function &Caller, Values &V) {
  if (usesOf(Callee) == MaxUses) {
    V.callee_reach = MaxUses;
    V.growth_everywhere = V.growth_in_reach = MaxUses * V.growth_here;
    return;
  }
  SmallPtrSet<const Function *, 8> Callers;
  for (const Use &U : Callee.uses()) {
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    if (!Call || !Call->isCallee(&U)) {
      V.callee_address_taken = 1;
      continue;
    }
    const Function &From = *Call->getFunction();
    int64_t Reach = isWrapper(From) ? usesOf(From) : 1;
    int64_t Growth = V.callee_bytes - callBytes(*Call);
    V.growth_everywhere += Growth;
    V.growth_in_reach += Growth * Reach;
    V.callee_reach += Reach;
    V.caller_calls_to_callee += &From == &Caller;
    V.callee_callers += Callers.insert(&From).second;
    V.callee_cleanup_uses += isCleanup(*Call);
    V.callee_last_uses += isLast(*Call);
    V.callee_invoked_uses += isa<InvokeInst>(Call);
    V.callee_constant_uses += any_of(Call->args(), IsaPred<ConstantData>);
    V.callee_stack_uses += any_of(Call->args(), isOnStack);
  }
  if (!V.callee_address_taken) { // It vanishes with its last call.
    V.growth_everywhere -= V.callee_bytes;
    V.growth_in_reach -= V.callee_bytes;
  }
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

void describeCall(const CallBase &Call, Values &V) {
  V.call_is_invoke = isa<InvokeInst>(Call);
  V.call_is_cleanup = isCleanup(Call);
  V.call_is_last = isLast(Call);
  V.call_decides_branch = any_of(Call.users(), [](const User *U) {
    return isa<CmpInst, MLINLINE_CONDITIONAL_BRANCH, SwitchInst>(U);
  });
  V.call_stack_arguments = count_if(Call.args(), isOnStack);
  V.call_bytes = callBytes(Call);
  V.call_result_unused = !Call.getType()->isVoidTy() && Call.use_empty();
  V.call_neighbours = neighboursOf(Call);
}

} // namespace

void mlinline::pluginFeatures(const CallBase &Call, bool HeuristicInlines,
                              int64_t CallerInstructions, History Past,
                              const Folding &Folds,
                              MutableArrayRef<int64_t> Out) {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  const Triple Target(Caller.getParent()->getTargetTriple());
  Values V;
  describeBody(Callee, V);
  describeCall(Call, V);
  V.growth_here = V.callee_bytes - V.call_bytes;
  describeUses(Callee, Caller, V);
  followStack(Call, Callee, V);
  V.heuristic_inlines = HeuristicInlines;
  V.target_is_x86 = Target.isX86();
  V.target_is_64_bit = Target.isArch64Bit();
  V.callee_linkage = linkageOf(Callee);
  V.callee_is_std = isStd(Callee);
  V.callee_inline_hint = Callee.hasFnAttribute(Attribute::InlineHint);
  V.callee_is_weak = Callee.isWeakForLinker();
  V.callee_times_inlined = Past.Inlined;
  V.callee_times_kept = Past.Kept;
  V.caller_linkage = linkageOf(Caller);
  V.caller_is_std = isStd(Caller);
  V.caller_minsize = Caller.hasMinSize();
  V.caller_has_unwind_table = Caller.needsUnwindTableEntry();
  V.caller_has_personality = Caller.hasPersonalityFn();
  V.caller_instructions = CallerInstructions;
  V.caller_calls = callsIn(Caller);
  V.caller_frame_bytes = frameBytes(Caller);
  V.caller_address_taken = usesOf(Caller) < MaxUses && Caller.hasAddressTaken();
  const Twins OfCallee = Folds.Rough.lookup(Callee.getName());
  V.callee_twins = OfCallee.Others;
  V.callee_uses_after_folding = OfCallee.Uses;
  V.caller_twins = Folds.Rough.lookup(Caller.getName()).Others;
  const Twins Equal = Folds.Exact.lookup(Callee.getName());
  V.callee_exact_twins = Equal.Others;
  V.callee_exact_uses = Equal.Uses;
  V.caller_exact_twins = Folds.Exact.lookup(Caller.getName()).Others;
  V.growth_after_folding =
      Equal.Uses ? Equal.Uses * V.growth_here - V.callee_bytes : 0;

  int64_t *Next = Out.begin();
#define FEATURE(GROUP, NAME, TOP) *Next++ = V.NAME;
#include "policy/FeatureNames.h"
}
