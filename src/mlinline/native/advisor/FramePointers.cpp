//===- FramePointers.cpp - Frame pointers, where they save bytes ----------===//
//
// Without a frame pointer, an x86-64 function's unwind table has a row for each
// move of the stack pointer. With one it has none, and the code has a few bytes
// more. That pays from about the third pair of moves.
//
//===----------------------------------------------------------------------===//

#include "advisor/FramePointers.h"
#include "advisor/Harmless.h"
#include "advisor/Hazards.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace mlinline;

namespace {

constexpr int MaxWeighedInstructions = 5000;

/// Code that is not known may use the register, as __builtin_longjmp does.
bool maySpareRegister(const Function &F, const Precedents &Earlier) {
  return !Earlier.AsTheyAre.contains(F.getName()) &&
         !Earlier.WithTightFrames.contains(F.getName()) &&
         none_of(instructions(F),
                 [](const Instruction &I) {
                   // A barrier may name the register among those that it
                   // clobbers.
                   return isa<CallBase>(I) && cast<CallBase>(I).isInlineAsm();
                 }) &&
         all_of(instructions(F), isKnownInstruction);
}

/// At -Oz, such a number gets into its register by a push and a pop.
bool isPushed(const Value *V) {
  const auto *Number = dyn_cast<ConstantInt>(V);
  return Number && Number->getBitWidth() >= 32 && !Number->isZero() &&
         Number->getValue().isSignedIntN(8);
}

/// How often the stack pointer goes down and up again.
int64_t movesOf(const Function &F) {
  int64_t Moves =
      valuesAcrossCalls(F, MaxWeighedInstructions) + (frameBytes(F) > 0);
  for (const Instruction &I : instructions(F))
    if (isRealCall(I) || isa<PHINode, SelectInst, ReturnInst>(I))
      Moves += count_if(I.operands(), isPushed);
  return Moves;
}

} // namespace

void mlinline::addFramePointers(Module &M, const Plan::FramePointerRule &Rule,
                                const Precedents &Earlier) {
  const Triple Target(M.getTargetTriple());
  if (Target.getArch() != Triple(Rule.Architecture).getArch() ||
      !Target.isOSBinFormatELF())
    return;
  for (Function &F : M) {
    StringRef Given = F.getFnAttribute("frame-pointer").getValueAsString();
    if (!F.isDeclaration() && F.hasMinSize() && F.needsUnwindTableEntry() &&
        (Given.empty() || Given == "none") && maySpareRegister(F, Earlier) &&
        movesOf(F) >= Rule.LeastStackMoves)
      F.addFnAttr("frame-pointer", "all");
  }
}
