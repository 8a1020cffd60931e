//===- Library.cpp - Keeps a link from inventing library calls ------------===//

#include "advisor/Library.h"

#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"

#include <bitset>

using namespace llvm;

namespace {

// One table serves all functions of a pipeline, also those that a pass has yet
// to make. LLVM has no method that returns it, but an explicit instantiation
// may name a private member.
const TargetLibraryInfoImpl *tableOf(const TargetLibraryInfo &Info);

template <auto Member> struct TableAccess {
  friend const TargetLibraryInfoImpl *tableOf(const TargetLibraryInfo &Info) {
    return Info.*Member;
  }
};
template struct TableAccess<&TargetLibraryInfo::Impl>;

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

} // namespace

void mlinline::forbidNewLibraryCalls(Module &M, FunctionAnalysisManager &FAM) {
  if (M.empty())
    return;
  const TargetLibraryInfo &Info =
      FAM.getResult<TargetLibraryAnalysis>(*M.begin());
  auto &Table = const_cast<TargetLibraryInfoImpl &>(*tableOf(Info));
  std::bitset<NumLibFuncs> Resolved;
  for (const Function &F : M) {
    LibFunc Known;
    if (F.isDeclaration() && !F.use_empty() &&
        Table.getLibFunc(F.isIntrinsic() ? loweredTo(F) : F.getName(), Known))
      Resolved.set(Known);
  }
  for (unsigned Each = 0; Each < NumLibFuncs; ++Each)
    if (!Resolved[Each])
      Table.setUnavailable(LibFunc(Each));
}
