//===- Scope.cpp - The modules in which a policy belongs ------------------===//

#include "advisor/Scope.h"
#include "advisor/Options.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;

namespace {

constexpr StringLiteral MarkForLink = "mlinline-policy";
constexpr StringLiteral MarkOfExemption = "mlinline-exempt";

bool isWatched(const Function &F) {
  for (Attribute A : F.getAttributes().getFnAttrs()) {
    StringRef Name = A.isStringAttribute()
                         ? A.getKindAsString()
                         : Attribute::getNameFromAttrKind(A.getKindAsEnum());
    if (Name.starts_with("sanitize_") || Name.starts_with("xray-") ||
        Name.starts_with("instrument-function-") || Name == "optforfuzzing")
      return true;
  }
  return false;
}

bool servesInstrumentation(const GlobalValue &G) {
  StringRef Name = G.getName();
  if (Name == "__llvm_profile_raw_version")
    return !G.isDeclaration();
  // UBSan's minimal runtime, like its traps, is for programs that ship.
  if (G.use_empty() || Name.contains("_minimal"))
    return false;
  for (StringRef Prefix :
       {"__llvm_gcov_ctr", "llvm.instrprof.", "__profc_", "__sancov_",
        "__sanitizer_cov_trace_", "__ubsan_handle_", "__dfsan_", "__memprof_",
        "__cyg_profile_func_"})
    if (Name.starts_with(Prefix))
      return true;
  return false;
}

} // namespace

mlinline::SmallCode::SmallCode(const Module &M) {
  if (isGivenByUser("ml-inliner-skip-policy"))
    Profile.emplace(M);
}

bool mlinline::SmallCode::contains(const Function &F) const {
  return F.hasOptSize() || isAskedAsCold(F);
}

bool mlinline::SmallCode::isAskedAsCold(const Function &F) const {
  return Profile && Profile->isFunctionEntryCold(&F);
}

bool mlinline::isForSize(const Module &M) {
  const SmallCode Small(M);
  bool Profiled = M.getProfileSummary(/*IsCS=*/false);
  return any_of(M, [&](const Function &F) {
    if (F.isDeclarationForLinker())
      return false;
    if ((Profiled && F.hasMinSize()) || Small.isAskedAsCold(F))
      return true;
    // At any level Clang gives optsize to a cold function, and minsize to one
    // that asks for it.
    return F.hasFnAttribute(Attribute::OptimizeForSize) &&
           !F.hasFnAttribute(Attribute::Cold);
  });
}

bool mlinline::isAllForLeastSize(const Module &M, bool Marked) {
  return !M.getProfileSummary(/*IsCS=*/false) &&
         all_of(M, [Marked](const Function &F) {
           // What CFI makes up has no level, and no pass touches optnone.
           return F.isDeclarationForLinker() || F.hasOptNone() ||
                  F.getName().starts_with("__cfi_") ||
                  (F.hasMinSize() && (!Marked || isMarked(F)));
         });
}

void mlinline::markForLink(Module &M, StringRef Digest) {
  // With the digest, no cache of ThinLTO's serves another policy's code.
  for (Function &F : M)
    if (!F.isDeclaration())
      F.addFnAttr(MarkForLink, Digest.take_front(16));
}

bool mlinline::isMarked(const Function &F) {
  return F.hasFnAttribute(MarkForLink);
}

bool mlinline::hasMarkedCode(const Module &M) {
  return any_of(M, [](const Function &F) {
    return !F.isDeclarationForLinker() && isMarked(F);
  });
}

void mlinline::markExempt(Module &M) {
  GlobalVariable *List = M.getNamedGlobal("llvm.global.annotations");
  if (!List || !List->hasInitializer())
    return;
  for (Value *Row : List->getInitializer()->operands()) {
    auto *Fields = dyn_cast<ConstantStruct>(Row);
    StringRef Text;
    if (Fields && getConstantStringInfo(Fields->getOperand(1), Text) &&
        Text == MarkOfExemption)
      if (auto *F =
              dyn_cast<Function>(Fields->getOperand(0)->stripPointerCasts()))
        F->addFnAttr(MarkOfExemption);
  }
}

bool mlinline::isExempt(const Function &F) {
  return F.hasFnAttribute(MarkOfExemption);
}

bool mlinline::isForAnyOf(const Module &M,
                          ArrayRef<std::string> Architectures) {
  Triple::ArchType Own = Triple(M.getTargetTriple()).getArch();
  StringRef Family = Triple::getArchTypePrefix(Own);
  return Architectures.empty() ||
         any_of(Architectures, [&](const std::string &Name) {
           Triple::ArchType Seen = Triple(Name).getArch();
           return Seen == Own || (!Family.empty() &&
                                  Family == Triple::getArchTypePrefix(Seen));
         });
}

bool mlinline::isInstrumented(const Module &M) {
  return any_of(M, isWatched) ||
         any_of(M.global_values(), servesInstrumentation);
}

bool mlinline::isInstrumentingPass(StringRef Class) {
  return Class.contains("Sanitizer") || Class.contains("MemProfiler");
}
