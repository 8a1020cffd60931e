//===- FrameHelpers.cpp - Tames AArch64's shared prologues ----------------===//
//
// With -homogeneous-prolog-epilog, functions call shared helpers to save and
// restore registers. As LLVM has it, the option has two faults:
//
//   - It applies to every function with the attribute minsize. One that reads
//     its return address then gets an address in its own prologue.
//   - The helpers have unwind entries, and a shared library exports them.
//
// So we hide that attribute from the one pass that lays out frames, and mend
// the helpers once they are made.
//
//===----------------------------------------------------------------------===//

#include "advisor/FrameHelpers.h"
#include "advisor/Versions.h"

#include "llvm/IR/Module.h"

#if MLINLINE_REACHES_CODEGEN
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/Target/RegisterTargetPassConfigCallback.h"
#endif

using namespace llvm;

static constexpr StringLiteral OwnFrame = "mlinline-own-frame",
                               OurHelpers = "mlinline.frame-helpers";

void mlinline::claimFrameHelpers(Module &M) {
  M.getOrInsertNamedMetadata(OurHelpers);
}

void mlinline::keepOwnFrame(Function &F) {
  if (F.hasMinSize())
    F.addFnAttr(OwnFrame);
}

#if MLINLINE_REACHES_CODEGEN

namespace {

class EditAttributes : public FunctionPass {
public:
  explicit EditAttributes(void (*Edit)(Function &))
      : FunctionPass(ID), Edit(Edit) {}
  StringRef getPassName() const override { return "mlinline frame helpers"; }
  void getAnalysisUsage(AnalysisUsage &Usage) const override {
    Usage.setPreservesAll();
  }
  bool runOnFunction(Function &F) override {
    Edit(F);
    return false;
  }

private:
  static inline char ID = 0;
  void (*Edit)(Function &);
};

void hideMinSize(Function &F) {
  if (F.hasFnAttribute(OwnFrame))
    F.removeFnAttr(Attribute::MinSize);
}

void showMinSize(Function &F) {
  if (F.hasFnAttribute(OwnFrame))
    F.addFnAttr(Attribute::MinSize);
}

/// It stays weak, so that ThinLTO's modules share one copy.
void mendHelper(Function &F) {
  if (F.getName().starts_with("OUTLINED_FUNCTION_") &&
      F.hasLinkOnceODRLinkage() &&
      F.getParent()->getNamedMetadata(OurHelpers)) {
    F.setVisibility(GlobalValue::HiddenVisibility);
    F.setDoesNotThrow();
  }
}

void addEdits(TargetMachine &Machine, PassManagerBase &,
              TargetPassConfig *Passes) {
  if (!Machine.getTargetTriple().isAArch64())
    return;
  // These three run at every level of optimisation, in this order.
  Passes->insertPass(&FixupStatepointCallerSavedID,
                     new EditAttributes(hideMinSize));
  Passes->insertPass(&PrologEpilogCodeInserterID,
                     new EditAttributes(showMinSize));
  Passes->insertPass(&PatchableFunctionID, new EditAttributes(mendHelper));
}

} // namespace

void mlinline::prepareForFrameHelpers() {
  [[maybe_unused]] static auto *Once =
      new RegisterTargetPassConfigCallback(addEdits);
}

#else

void mlinline::prepareForFrameHelpers() {}

#endif
