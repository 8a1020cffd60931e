//===- FramePointers.cpp - Frame pointers, where they save bytes ----------===//
//
// Without a frame pointer, an x86-64 function's unwind table has a row for each
// move of the stack pointer. With one it has none, and the code has a few bytes
// more. That pays from about the third pair of moves.
//
//===----------------------------------------------------------------------===//

#include "advisor/FramePointers.h"
#include "advisor/Estimates.h"
#include "advisor/Hazards.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace mlinline;

namespace {

constexpr int LeastMoves = 3, MaxWeighedInstructions = 5000;

/// Others may pass a value in the frame pointer's register.
bool isOrdinary(CallingConv::ID Convention) {
  return is_contained({CallingConv::C, CallingConv::Fast, CallingConv::Cold},
                      Convention);
}

bool maySpareRegister(const Function &F) {
  return isOrdinary(F.getCallingConv()) &&
         none_of(instructions(F), [](const Instruction &I) {
           const auto *Call = dyn_cast<CallBase>(&I);
           return Call &&
                  (Call->isInlineAsm() || !isOrdinary(Call->getCallingConv()));
         });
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

void mlinline::addFramePointers(Module &M) {
  const Triple Target(M.getTargetTriple());
  if (Target.getArch() != Triple::x86_64 || !Target.isOSBinFormatELF())
    return;
  for (Function &F : M) {
    StringRef Given = F.getFnAttribute("frame-pointer").getValueAsString();
    if (!F.isDeclaration() && F.hasMinSize() && F.needsUnwindTableEntry() &&
        (Given.empty() || Given == "none") && maySpareRegister(F) &&
        movesOf(F) >= LeastMoves)
      F.addFnAttr("frame-pointer", "all");
  }
}
