//===- Runtime.cpp - Finds code that needs a run-time library -------------===//

#include "advisor/Runtime.h"

#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

#include <map>

using namespace llvm;
using namespace mlinline;

namespace {

/// A kernel has its own memcpy, strlen and snprintf, but none of these.
bool isOnlyInLibraries(StringRef Name) {
  for (StringRef Prefix : {"_ZSt", "_ZNSt", "_ZNKSt", "_Zn", "_ZdlPv", "_ZdaPv",
                           "__cxa_", "__gxx_", "__ctype_", "__isoc"})
    if (Name.starts_with(Prefix))
      return true;
  return is_contained({"malloc", "calloc", "realloc", "free", "printf",
                       "fprintf", "puts", "fputs", "fwrite", "fopen", "getenv",
                       "strtol", "strtoll", "strtod", "__assert_fail",
                       "__errno_location"},
                      Name);
}

/// What one function's processor is known to do without help.
class Processor {
public:
  Processor(const Function &F, const TargetTransformInfo &Costs)
      : Target(F.getParent()->getTargetTriple()), Costs(Costs),
        Features(F.getFnAttribute("target-features").getValueAsString()),
        WordBits(F.getParent()->getDataLayout().getPointerSizeInBits()) {}

  bool does(const Instruction &I) const {
    if (const auto *Builtin = dyn_cast<IntrinsicInst>(&I))
      return does(*Builtin);
    // The caller copies an argument that is passed by value.
    if (const auto *Call = dyn_cast<CallBase>(&I))
      return isLarge() || !Call->hasByValArgument();
    if (I.isAtomic())
      return Target.isX86();
    Type *Given = I.getNumOperands() ? I.getOperand(0)->getType() : I.getType();
    unsigned Bits = I.getType()->getScalarSizeInBits();
    const auto *Number = isa<BinaryOperator>(I)
                             ? dyn_cast<ConstantInt>(I.getOperand(1))
                             : nullptr;
    bool ByPowerOfTwo = Number && Number->getValue().isPowerOf2();
    switch (I.getOpcode()) {
    case Instruction::Mul:
      return ByPowerOfTwo || multiplies(Bits);
    case Instruction::UDiv:
    case Instruction::URem:
      return ByPowerOfTwo || divides(Bits);
    case Instruction::SDiv:
    case Instruction::SRem:
      return divides(Bits);
    case Instruction::Shl:
    case Instruction::LShr:
    case Instruction::AShr:
      return Number || Bits <= WordBits;
    case Instruction::FAdd:
    case Instruction::FSub:
    case Instruction::FMul:
    case Instruction::FDiv:
    case Instruction::FCmp:
    case Instruction::FPExt:
    case Instruction::FPTrunc:
    case Instruction::FPToSI:
    case Instruction::FPToUI:
    case Instruction::SIToFP:
    case Instruction::UIToFP:
      return computesIn(Given) && computesIn(I.getType());
    default:
      return I.getOpcode() != Instruction::FRem;
    }
  }

private:
  static constexpr uint64_t MaxInlineCopyBytes = 32;

  bool does(const IntrinsicInst &Call) const {
    if (const auto *Copy = dyn_cast<MemIntrinsic>(&Call)) {
      const auto *Length = dyn_cast<ConstantInt>(Copy->getLength());
      return isLarge() && Length && Length->getValue().ule(MaxInlineCopyBytes);
    }
    if (Call.isAssumeLikeIntrinsic() || Call.getType()->isVoidTy() ||
        Call.getType()->isPointerTy() ||
        Call.getCalledFunction()->isTargetIntrinsic())
      return true;
    unsigned Bits = Call.arg_empty()
                        ? 0
                        : Call.getOperand(0)->getType()->getScalarSizeInBits();
    switch (Call.getIntrinsicID()) {
    case Intrinsic::smul_with_overflow:
    case Intrinsic::umul_with_overflow:
      return multiplies(2 * Bits);
    case Intrinsic::ctlz:
    case Intrinsic::cttz:
      return isLarge() || isThumb2OrArm();
    case Intrinsic::fshl:
    case Intrinsic::fshr:
      return Bits <= WordBits;
    case Intrinsic::fmuladd:
    case Intrinsic::sqrt:
      return computesIn(Call.getType());
    case Intrinsic::abs:
    case Intrinsic::smin:
    case Intrinsic::smax:
    case Intrinsic::umin:
    case Intrinsic::umax:
    case Intrinsic::scmp:
    case Intrinsic::ucmp:
    case Intrinsic::ctpop:
    case Intrinsic::bswap:
    case Intrinsic::bitreverse:
    case Intrinsic::sadd_with_overflow:
    case Intrinsic::uadd_with_overflow:
    case Intrinsic::ssub_with_overflow:
    case Intrinsic::usub_with_overflow:
    case Intrinsic::sadd_sat:
    case Intrinsic::uadd_sat:
    case Intrinsic::ssub_sat:
    case Intrinsic::usub_sat:
    case Intrinsic::fabs:
    case Intrinsic::copysign:
    case Intrinsic::expect:
    case Intrinsic::is_constant:
    case Intrinsic::eh_typeid_for:
    case Intrinsic::type_test:
    case Intrinsic::public_type_test:
    case Intrinsic::read_register:
      return true;
    default:
      return false;
    }
  }

  bool has(StringRef Feature) const {
    return is_contained(split(Features, ','), Feature);
  }
  bool isLarge() const {
    return Target.isX86() || Target.isAArch64() || Target.isWasm();
  }
  /// All of Arm but the smallest cores, such as Cortex-M0 and Cortex-M23.
  bool isThumb2OrArm() const {
    return Target.isARM() ||
           (Target.isThumb() &&
            !is_contained({Triple::ARMSubArch_v4t, Triple::ARMSubArch_v5,
                           Triple::ARMSubArch_v5te, Triple::ARMSubArch_v6,
                           Triple::ARMSubArch_v6k, Triple::ARMSubArch_v6m,
                           Triple::ARMSubArch_v8m_baseline},
                          Target.getSubArch()));
  }
  bool multiplies(unsigned Bits) const {
    if (Target.isWasm())
      return Bits <= 64;
    if (isLarge() || isThumb2OrArm() || (Target.isRISCV() && has("+m")))
      return Bits <= 2 * WordBits;
    return Target.isThumb() && Bits <= WordBits;
  }
  bool divides(unsigned Bits) const {
    return Bits <= (Target.isWasm() ? 64 : WordBits) &&
           (isLarge() || (Target.isThumb() && has("+hwdiv")) ||
            (Target.isARM() && has("+hwdiv-arm")) ||
            (Target.isRISCV() && has("+m")));
  }
  /// For an integer: whether it is converted from and to floating point.
  bool computesIn(Type *Kind) const {
    Kind = Kind->getScalarType();
    if (Kind->isIntegerTy())
      return Kind->getIntegerBitWidth() <= WordBits;
    return (Kind->isFloatTy() || Kind->isDoubleTy() || Kind->isX86_FP80Ty()) &&
           Costs.getFPOpCost(Kind) == TargetTransformInfo::TCC_Basic;
  }

  const Triple Target;
  const TargetTransformInfo &Costs;
  StringRef Features;
  unsigned WordBits;
};

/// LLVM works out a call to strlen, sin and the like for constant arguments.
bool mayBeWorkedOut(const Instruction &I, const TargetLibraryInfo &Library) {
  const auto *Call = dyn_cast<CallBase>(&I);
  LibFunc Known;
  return Call && Library.getLibFunc(*Call, Known) && Library.has(Known) &&
         Call->getCalledFunction()->isDeclaration() &&
         (Call->onlyReadsMemory() || Call->onlyAccessesArgMemory() ||
          Call->getType()->isFloatingPointTy());
}

/// Whether no inlining could make \p V a constant. Each step takes one from
/// \p Steps, which also ends cycles.
bool isUnknowable(const Value &V, int &Steps) {
  if (isa<Constant, AllocaInst>(V) || --Steps < 0)
    return false;
  if (const auto *Parameter = dyn_cast<Argument>(&V))
    return any_of(Parameter->getParent()->users(), [&](const User *U) {
      const auto *Call = dyn_cast<CallBase>(U);
      return Call && Call->getCalledFunction() == Parameter->getParent() &&
             isUnknowable(*Call->getArgOperand(Parameter->getArgNo()), Steps);
    });
  if (const auto *Load = dyn_cast<LoadInst>(&V))
    return Load->isVolatile() ||
           isUnknowable(*getUnderlyingObject(Load->getPointerOperand()), Steps);
  if (const auto *Call = dyn_cast<CallBase>(&V); Call && !isa<IntrinsicInst>(V))
    return Call->getCalledFunction() &&
           Call->getCalledFunction()->isDeclaration();
  return isa<BinaryOperator, CastInst, GetElementPtrInst, IntrinsicInst>(V) &&
         any_of(cast<Instruction>(V).operands(),
                [&](const Use &U) { return isUnknowable(*U, Steps); });
}

/// Whether it is still there after any inlining, and so needs its helper.
bool staysInAnyCase(const Instruction &I) {
  int Steps = 64;
  if (const auto *Copy = dyn_cast<MemIntrinsic>(&I))
    return isUnknowable(*Copy->getLength(), Steps);
  // A constant on the right can turn a division into a shift.
  if (isa<BinaryOperator>(I) && !I.getType()->isFPOrFPVectorTy())
    return isUnknowable(*I.getOperand(1), Steps);
  return I.getNumOperands() && isUnknowable(*I.getOperand(0), Steps);
}

/// The same text for two instructions only if they need the same helper.
std::string helperOf(const Instruction &I) {
  if (const auto *Copy = dyn_cast<MemIntrinsic>(&I))
    return (Copy->getCalledFunction()->getName() + " " +
            Twine(Copy->getDestAlign().valueOrOne().value()))
        .str();
  if (const auto *Call = dyn_cast<CallBase>(&I))
    return Call->getCalledOperand()->getName().str();
  return (Twine(I.getOpcodeName()) + " " +
          Twine(I.getType()->getScalarSizeInBits()))
      .str();
}

} // namespace

bool mlinline::hasCLibrary(const Module &M, bool IsWholeProgram) {
  // In one file, such a name may be that of the firmware's own function.
  bool IsHosted = !Triple(M.getTargetTriple()).isOSUnknown() &&
                  none_of(M, [](const Function &F) {
                    return F.hasFnAttribute("no-builtins");
                  });
  auto IsCxx = [](const Function &F) { return F.getName().starts_with("_Z"); };
  if (IsHosted && any_of(M, IsCxx))
    return true;
  return (IsHosted || IsWholeProgram) && any_of(M, [](const Function &F) {
           return F.isDeclaration() && !F.use_empty() &&
                  isOnlyInLibraries(F.getName());
         });
}

std::vector<const Instruction *>
mlinline::needingHelpers(Module &M, FunctionAnalysisManager &FAM,
                         bool IsWholeProgram) {
  if (hasCLibrary(M, IsWholeProgram))
    return {};
  std::map<std::string, std::vector<const Instruction *>> ByHelper;
  for (Function &F : M) {
    if (F.isDeclaration())
      continue;
    const Processor Machine(F, FAM.getResult<TargetIRAnalysis>(F));
    const TargetLibraryInfo &Library = FAM.getResult<TargetLibraryAnalysis>(F);
    for (const Instruction &I : instructions(F)) {
      if (!Machine.does(I) || mayBeWorkedOut(I, Library))
        ByHelper[helperOf(I)].push_back(&I);
    }
  }
  // Only a link knows which code is kept, and so which helpers must be there.
  auto IsThere = [&](const auto &Uses) {
    return IsWholeProgram && any_of(Uses, [](const Instruction *I) {
             return staysInAnyCase(*I);
           });
  };
  // Firmware may bring its own division, but floating point is the library's.
  bool HasArithmetic = any_of(ByHelper, [&](const auto &Entry) {
    const Instruction &First = *Entry.second.front();
    return isa<BinaryOperator>(First) && First.getType()->isFloatingPointTy() &&
           IsThere(Entry.second);
  });
  std::vector<const Instruction *> Found;
  for (const auto &[Helper, Uses] : ByHelper)
    if (!IsThere(Uses) && !(HasArithmetic && !isa<CallBase>(Uses.front())))
      append_range(Found, Uses);
  return Found;
}
