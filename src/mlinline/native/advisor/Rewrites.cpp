//===- Rewrites.cpp - Lets functions share code, where that is safe -------===//

#include "advisor/Rewrites.h"
#include "advisor/FrameHelpers.h"
#include "advisor/Harmless.h"
#include "advisor/Options.h"
#include "advisor/Thunks.h"
#include "advisor/Versions.h"

#include "llvm/IR/Module.h"
#include "llvm/TargetParser/ARMTargetParser.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// Shared code would lack its checks, or hand on an unchecked return address.
bool isHardened(const Function &F) {
  StringRef Signs = F.getFnAttribute("sign-return-address").getValueAsString();
  StringRef Machine = F.getFnAttribute("target-features").getValueAsString();
  return !(Signs.empty() || Signs == "none") ||
         F.hasFnAttribute(Attribute::ShadowCallStack) ||
         F.getParent()->getModuleFlag("cf-protection-branch") ||
         Machine.contains("+harden-") || Machine.contains("+retpoline") ||
         Machine.contains("+lvi-") || Machine.contains("+seses");
}

/// Tools find or change the first instructions of such a function.
bool hasSpecialEntry(const Function &F) {
  return F.hasFnAttribute("patchable-function-entry") ||
         F.hasFnAttribute("fentry-call") || F.hasFnAttribute("probe-stack");
}

/// Helpers restore registers in pairs, and so would undo a change to one that
/// is kept for a global variable. Android's x18 is in no pair.
bool reservesRegister(const Function &F) {
  StringRef Machine = F.getFnAttribute("target-features").getValueAsString();
  return Machine.count("+reserve-x") > Machine.count("+reserve-x18") ||
         Machine.contains("+call-saved-");
}

/// No unwind table describes a frame while shared code is running in it.
bool mayShareFrame(const Function &F) {
  return !F.needsUnwindTableEntry() && !F.hasFnAttribute("nooutline") &&
         !isHardened(F) && !hasSpecialEntry(F) && !reservesRegister(F);
}

bool outlinesByDefault(const Triple &Target) {
  return Target.isAArch64() ||
         ARM::parseArchProfile(Target.getArchName()) == ARM::ProfileKind::M;
}

} // namespace

bool mlinline::mayRewrite(const Function &F, const Precedents &Earlier) {
  return F.hasMinSize() && !F.hasSection() &&
         !Earlier.AsTheyAre.contains(F.getName()) && isKnownThroughout(F);
}

Rewrites::Rewrites(ArrayRef<std::string> Names, const Module &M, Link In) {
  const Triple Target(M.getTargetTriple());
  if (!Target.isOSBinFormatELF())
    return;
  // The linker merges equal literals of several modules, but not their arrays.
  Thunks = is_contained(Names, "thunks") && In == Link::Full;

  // Code that throws has no table for some functions, so this asks about most.
  int Majority = 0;
  for (const Function &F : M)
    if (!F.isDeclarationForLinker())
      Majority += mayShareFrame(F) ? 1 : -1;
  if (Majority <= 0 || isGivenByUser("enable-machine-outliner"))
    return;
  FrameHelpers = MLINLINE_REACHES_CODEGEN &&
                 is_contained(Names, "frame-helpers") &&
                 Target.getArch() == Triple::aarch64 &&
                 !isGivenByUser("homogeneous-prolog-epilog");
  if (is_contained(Names, "outliner")) {
    // Only AArch64's second run spares the functions that the first has made.
    // Those do not say which of their callers' registers must outlast them.
    RepeatsOutliner = Target.isAArch64();
    StartsOutliner =
        !outlinesByDefault(Target) && (Target.isARM() || Target.isThumb() ||
                                       Target.getArch() == Triple::x86_64);
  }
}

std::vector<std::string> Rewrites::options() const {
  std::vector<std::string> Texts;
  if (FrameHelpers)
    Texts.push_back("-homogeneous-prolog-epilog");
  if (StartsOutliner)
    Texts.push_back("-enable-machine-outliner=always");
  if (RepeatsOutliner)
    Texts.push_back("-machine-outliner-reruns=1");
  return Texts;
}

void Rewrites::apply(Module &M, const Precedents &Earlier) const {
  DenseSet<const Function *> Fixed;
  for (const Function &F : M)
    if (!F.isDeclaration() && !mayRewrite(F, Earlier))
      Fixed.insert(&F);
  if (FrameHelpers)
    claimFrameHelpers(M);
  if (Thunks && !Earlier.IsSliced)
    addThunks(M, [&](const Function &F) { return !Fixed.contains(&F); });
  for (Function &F : M) {
    if (F.isDeclaration() || (!Fixed.contains(&F) && mayShareFrame(F)))
      continue;
    if (StartsOutliner)
      F.addFnAttr("nooutline");
    if (FrameHelpers)
      keepOwnFrame(F);
  }
}
