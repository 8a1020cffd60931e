//===- Harmless.cpp - What is known not to depend on inlining -------------===//

#include "advisor/Harmless.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

using namespace llvm;
using namespace mlinline;

namespace {

StringSet<> wordsOf(StringRef Text) {
  SmallVector<StringRef> Words;
  SplitString(Text, Words);
  StringSet<> Set;
  Set.insert(Words.begin(), Words.end());
  return Set;
}

/// By name, since each release of LLVM has other ones. Rules.cpp compares
/// those for instrumentation between a caller and its callee.
const StringSet<> &knownAttributes() {
  static const StringSet<> Names = wordsOf(
      // What the source or the optimiser says of a function's behaviour.
      "alloc-family allockind allocsize builtin cold convergent hot memory "
      "mustprogress nobuiltin nocallback nocreateundeforpoison nofree "
      "nonlazybind norecurse noreturn nosync nounwind null_pointer_is_valid "
      "speculatable willreturn dontcall-error dontcall-warn "
      // How it is to be optimised.
      "alwaysinline inlinehint minsize noinline nomerge nooutline optnone "
      "optsize disable-tail-calls no-builtins no-jump-tables "
      "use-sample-profile mlinline-policy mlinline-reshaped mlinline-copied "
      // The machine, and its arithmetic.
      "target-cpu target-features tune-cpu min-legal-vector-width "
      "prefer-vector-width vscale_range use-soft-float noimplicitfloat "
      "noredzone approx-func-fp-math denormal-fp-math denormal-fp-math-f32 "
      "denormal_fpenv no-infs-fp-math no-nans-fp-math no-signed-zeros-fp-math "
      "no-trapping-math unsafe-fp-math reciprocal-estimates "
      // Frames, and the checks of a program that ships.
      "frame-pointer uwtable warn-stack-size probe-stack stack-probe-size ssp "
      "sspreq sspstrong stack-protector-buffer-size shadowcallstack "
      "branch-target-enforcement sign-return-address sign-return-address-key "
      "guarded-control-stack cfi-canonical-jump-table trap-func-name "
      "noprofile skipprofile nosanitize_bounds nosanitize_coverage "
      "disable_sanitizer_instrumentation patchable-function-entry fentry-call "
      // WebAssembly's names for a function.
      "wasm-export-name no-prototype");
  return Names;
}

StringRef nameOfAttribute(Attribute A) {
  return A.isStringAttribute()
             ? A.getKindAsString()
             : Attribute::getNameFromAttrKind(A.getKindAsEnum());
}

/// Clang gives the functions that it makes up only some of the build's flags.
bool isMadeUp(const Function &F) {
  StringRef Name = F.getName();
  return Name.starts_with("__clang_") || Name.starts_with("__cxx_") ||
         Name.starts_with("_GLOBAL__") || Name.starts_with("__cfi_");
}

bool isKnownConvention(CallingConv::ID Convention) {
  return is_contained({CallingConv::C, CallingConv::Fast, CallingConv::Cold,
                       CallingConv::ARM_AAPCS, CallingConv::ARM_AAPCS_VFP,
                       CallingConv::X86_ThisCall, CallingConv::X86_StdCall,
                       CallingConv::X86_FastCall},
                      Convention);
}

bool hasKnownAttributes(const Function &F, const StringSet<> &Further) {
  return isKnownConvention(F.getCallingConv()) && !F.hasPrefixData() &&
         !F.hasPrologueData() && !F.hasGC() &&
         all_of(F.getAttributes().getFnAttrs(), [&](Attribute A) {
           StringRef Name = nameOfAttribute(A);
           return knownAttributes().contains(Name) || Further.contains(Name) ||
                  Name.starts_with("no-builtin-");
         });
}

bool isKnownIntrinsic(const IntrinsicInst &Call) {
  if (const auto *Copy = dyn_cast<MemIntrinsic>(&Call))
    return !Copy->isVolatile();
  if (Call.isAssumeLikeIntrinsic())
    return true;
  switch (Call.getIntrinsicID()) {
  case Intrinsic::trap:
  case Intrinsic::debugtrap:
  case Intrinsic::ubsantrap:
  case Intrinsic::prefetch:
  case Intrinsic::vastart:
  case Intrinsic::vacopy:
  case Intrinsic::vaend:
  case Intrinsic::eh_typeid_for:
  case Intrinsic::launder_invariant_group:
    return true;
  default:
    break;
  }
  // Arithmetic, and vector loads and stores, depend on their operands alone.
  // One without a real operand, such as returnaddress, reads something else.
  return Call.onlyAccessesArgMemory() && Call.willReturn() &&
         any_of(Call.args(), [&](const Use &Given) {
           return !isa<MetadataAsValue>(Given) &&
                  !Call.paramHasAttr(Given.getOperandNo(), Attribute::ImmArg);
         });
}

/// A call to a function does the same from anywhere. The exceptions are in the
/// C library, whose names nothing sets apart from a program's own.
bool looksAtItsCaller(StringRef Name) {
  static const StringSet<> Names =
      wordsOf("getcontext setcontext swapcontext alloca backtrace "
              "Unwind_Backtrace unw_getcontext dlopen dlsym dlvsym");
  return Names.contains(Name.ltrim('_'));
}

bool isKnownCall(const CallBase &Call) {
  if (const auto *Builtin = dyn_cast<IntrinsicInst>(&Call))
    return isKnownIntrinsic(*Builtin);
  // Without text and operands, it only keeps the compiler from moving accesses.
  if (const auto *Asm = dyn_cast<InlineAsm>(Call.getCalledOperand()))
    return StringRef(Asm->getAsmString()).trim().empty() && Call.arg_empty() &&
           Call.getType()->isVoidTy() &&
           StringRef(Asm->getConstraintString()).starts_with("~{memory}");
  const Function *Callee = Call.getCalledFunction();
  return !Call.isMustTailCall() && !Call.hasFnAttr(Attribute::ReturnsTwice) &&
         isKnownConvention(Call.getCallingConv()) &&
         !(Callee && looksAtItsCaller(Callee->getName()));
}

} // namespace

bool mlinline::isKnownInstruction(const Instruction &I) {
  if (isa<CallInst, InvokeInst>(I))
    return isKnownCall(cast<CallBase>(I));
  if (const auto *Local = dyn_cast<AllocaInst>(&I))
    return Local->isStaticAlloca();
  return I.isEHPad() ||
         isa<BinaryOperator, UnaryOperator, CastInst, CmpInst, SelectInst,
             PHINode, FreezeInst, GetElementPtrInst, LoadInst, StoreInst,
             FenceInst, AtomicRMWInst, AtomicCmpXchgInst, VAArgInst,
             ExtractValueInst, InsertValueInst, ExtractElementInst,
             InsertElementInst, ShuffleVectorInst>(I) ||
         (I.isTerminator() && !isa<IndirectBrInst, CallBrInst>(I));
}

KnownAttributes::KnownAttributes(const Module &M) {
  StringMap<unsigned> Holders;
  unsigned Functions = 0;
  for (const Function &F : M) {
    if (F.isDeclaration() || isMadeUp(F))
      continue;
    ++Functions;
    for (Attribute A : F.getAttributes().getFnAttrs())
      ++Holders[nameOfAttribute(A)];
  }
  for (const auto &Entry : Holders)
    if (Entry.getValue() == Functions)
      OnAll.insert(Entry.getKey());
}

bool KnownAttributes::cover(const Function &F) const {
  return hasKnownAttributes(F, OnAll);
}

bool mlinline::isKnownThroughout(const Function &F) {
  return hasKnownAttributes(F, {}) &&
         all_of(instructions(F), isKnownInstruction);
}
