//===- PluginFeatures.cpp - What LLVM does not tell a model ---------------===//

#include "advisor/PluginFeatures.h"
#include "advisor/Estimates.h"
#include "advisor/Versions.h"
#include "policy/FeatureNames.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace mlinline;

namespace {

constexpr int64_t MaxCallerCalls = 8;

struct Values {
#define FIELD(NAME) int64_t NAME = 0;
  FACT_ITERATOR(FIELD)
  FOLDING_ITERATOR(FIELD)
#undef FIELD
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

void describeBody(const Function &Callee, Values &V) {
  for (const Instruction &I : instructions(Callee)) {
    V.callee_instructions += makesCode(I);
    V.callee_calls += isRealCall(I);
    V.callee_throwing_calls += isa<CallInst>(I) && I.mayThrow();
    V.callee_landing_pads += I.isEHPad();
    V.callee_allocas += isa<AllocaInst>(I);
    V.callee_loads += isa<LoadInst>(I);
    V.callee_stores += isa<StoreInst>(I);
    V.callee_float_instructions += I.getType()->isFPOrFPVectorTy();
  }
}

void describeUses(const Function &Callee, const Function &Caller, Values &V) {
  if (usesOf(Callee) == MaxUses) {
    V.callee_reach = MaxUses;
    return;
  }
  for (const Use &U : Callee.uses()) {
    const auto *Call = dyn_cast<CallBase>(U.getUser());
    if (!Call || !Call->isCallee(&U)) {
      V.callee_address_taken = 1;
      continue;
    }
    const Function &From = *Call->getFunction();
    V.callee_reach += isWrapper(From) ? usesOf(From) : 1;
    V.caller_calls_to_callee += &From == &Caller;
  }
}

void describeCall(const CallBase &Call, Values &V) {
  V.call_is_invoke = isa<InvokeInst>(Call);
  V.call_is_cleanup = isCleanup(Call);
  V.call_is_last = isLast(Call);
  V.call_decides_branch = any_of(Call.users(), [](const User *U) {
    return isa<CmpInst, MLINLINE_CONDITIONAL_BRANCH, SwitchInst>(U);
  });
  V.call_stack_arguments = count_if(Call.args(), [](const Use &Argument) {
    return isa<AllocaInst>(Argument->stripInBoundsConstantOffsets());
  });
}

} // namespace

void mlinline::pluginFeatures(const CallBase &Call, bool HeuristicInlines,
                              int64_t CallerInstructions, History Past,
                              const Folding &Folds,
                              MutableArrayRef<int64_t> Out) {
  const Function &Caller = *Call.getCaller();
  const Function &Callee = *Call.getCalledFunction();
  const Triple Target(Caller.getParent()->getTargetTriple());
  const Estimates E = estimate(Call);
  Values V;
  V.heuristic_inlines = HeuristicInlines;
  V.target_is_x86 = Target.isX86();
  V.target_is_64_bit = Target.isArch64Bit();
  V.callee_linkage = linkageOf(Callee);
  V.callee_is_std = isStd(Callee);
  V.callee_inline_hint = Callee.hasFnAttribute(Attribute::InlineHint);
  V.callee_times_inlined = Past.Inlined;
  V.callee_times_kept = Past.Kept;
  V.caller_linkage = linkageOf(Caller);
  V.caller_is_std = isStd(Caller);
  V.caller_minsize = Caller.hasMinSize();
  V.caller_has_unwind_table = Caller.needsUnwindTableEntry();
  V.caller_has_personality = Caller.hasPersonalityFn();
  V.caller_instructions = CallerInstructions;
  V.caller_calls = callsIn(Caller);
  const Twins OfCallee = Folds.Rough.lookup(Callee.getName());
  V.callee_twins = OfCallee.Others;
  V.callee_uses_after_folding = OfCallee.Uses;
  V.caller_twins = Folds.Rough.lookup(Caller.getName()).Others;
  const Twins Equal = Folds.Exact.lookup(Callee.getName());
  V.callee_exact_twins = Equal.Others;
  V.callee_exact_uses = Equal.Uses;
  V.caller_exact_twins = Folds.Exact.lookup(Caller.getName()).Others;
  V.growth_after_folding =
      Equal.Uses ? Equal.Uses * E.growth_here - E.callee_bytes : 0;
  describeBody(Callee, V);
  describeUses(Callee, Caller, V);
  describeCall(Call, V);

  int64_t *Next = Out.begin();
#define STORE(NAME) *Next++ = V.NAME;
  FACT_ITERATOR(STORE)
#undef STORE
#define STORE(NAME) *Next++ = E.NAME;
  ESTIMATE_ITERATOR(STORE)
#undef STORE
#define STORE(NAME) *Next++ = V.NAME;
  FOLDING_ITERATOR(STORE)
#undef STORE
}
