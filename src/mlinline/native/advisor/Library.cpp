//===- Library.cpp - Keeps a link from inventing library calls ------------===//

#include "advisor/Library.h"

#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// The function that an intrinsic's uses need in any case, if there is one.
StringRef loweredTo(const Function &F) {
  if (none_of(F.users(), [](const User *U) {
        const auto *Call = dyn_cast<MemIntrinsic>(U);
        return Call && !isa<Constant>(Call->getLength());
      }))
    return "";
  switch (F.getIntrinsicID()) {
  case Intrinsic::memcpy:
    return "memcpy";
  case Intrinsic::memmove:
    return "memmove";
  case Intrinsic::memset:
    return "memset";
  default:
    return "";
  }
}

/// What -fveclib has to replace \p Name, which code built for speed relies on.
void copyVectorForms(StringRef Name, const TargetLibraryInfo &From,
                     TargetLibraryInfoImpl &To) {
  ElementCount Fixed, Scalable;
  From.getWidestVF(Name, Fixed, Scalable);
  for (ElementCount Lanes : {Fixed, Scalable})
    for (; Lanes.getKnownMinValue() > 1; Lanes = Lanes.divideCoefficientBy(2))
      for (bool Masked : {false, true})
        if (!To.getVectorMappingInfo(Name, Lanes, Masked))
          if (auto *Form = From.getVectorMappingInfo(Name, Lanes, Masked))
            To.addVectorizableFunctions(*Form);
}

} // namespace

void Library::forbidNewCalls(Module &M, FunctionAnalysisManager &FAM) {
  auto libraryOf = [&](Function &F) -> const TargetLibraryInfo & {
    return FAM.getResult<TargetLibraryAnalysis>(F);
  };
  const TargetLibraryInfoImpl Usual{Triple(M.getTargetTriple())};
  TargetLibraryInfoImpl Table = Usual;
  Table.disableAllFunctions();
  for (Function &F : M) {
    if (!F.isDeclaration() || F.use_empty())
      continue;
    copyVectorForms(F.getName(), libraryOf(F), Table);
    LibFunc Called;
    // The tool may have been told that there is no such function.
    if (Usual.getLibFunc(F.isIntrinsic() ? loweredTo(F) : F.getName(),
                         Called) &&
        any_of(M, [&](Function &Any) { return libraryOf(Any).has(Called); }))
      Table.setAvailableWithName(Called,
                                 TargetLibraryInfo(Usual).getName(Called));
  }
  Known = std::make_unique<TargetLibraryInfoImpl>(Table);
  for (const Function &F : M)
    impose(F, FAM);
}

void Library::impose(const Function &F, FunctionAnalysisManager &FAM) {
  FAM.getResult<TargetLibraryAnalysis>(const_cast<Function &>(F)) =
      TargetLibraryInfo(*Known, &F);
}
