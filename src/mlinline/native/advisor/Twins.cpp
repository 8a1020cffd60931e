//===- Twins.cpp - The functions that a link is likely to fold ------------===//
//
// As in a linker, functions start in one class if their own code is alike, and
// are parted while they refer to functions of different classes.
//
//===----------------------------------------------------------------------===//

#include "advisor/Twins.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

#include <map>

using namespace llvm;
using namespace mlinline;

namespace {

constexpr int PartingRounds = 12;

struct Body {
  uint64_t Class = 0;
  std::vector<unsigned> Refers;
};

uint64_t mixed(uint64_t Hash, uint64_t More) {
  return ((Hash ^ Hash >> 29) + More) * 0x9e3779b97f4a7c15;
}

Body bodyOf(const Function &F, const DenseMap<const Value *, unsigned> &All) {
  Body B;
  for (const Instruction &I : instructions(F)) {
    if (I.isDebugOrPseudoInst() || I.isLifetimeStartOrEnd())
      continue;
    B.Class = mixed(mixed(B.Class, I.getOpcode()), I.getType()->getTypeID());
    // LLVM keeps one object for each constant, so its address stands for it.
    for (const Value *Operand : I.operands())
      if (auto Defined = All.find(Operand); Defined != All.end())
        B.Refers.push_back(Defined->second);
      else if (isa<Constant>(Operand))
        B.Class = mixed(B.Class, reinterpret_cast<uintptr_t>(Operand));
  }
  return B;
}

} // namespace

StringMap<Twins> mlinline::findTwins(const Module &M) {
  DenseMap<const Value *, unsigned> Numbers;
  for (const Function &F : M)
    if (!F.isDeclaration())
      Numbers.try_emplace(&F, Numbers.size());
  std::vector<Body> Bodies;
  for (const Function &F : M)
    if (!F.isDeclaration())
      Bodies.push_back(bodyOf(F, Numbers));
  std::vector<uint64_t> Before(Bodies.size());
  for (int Round = 0; Round < PartingRounds; ++Round) {
    for (size_t I = 0; I < Bodies.size(); ++I)
      Before[I] = Bodies[I].Class;
    for (Body &B : Bodies)
      for (unsigned Other : B.Refers)
        B.Class = mixed(B.Class, Before[Other]);
  }

  std::map<uint64_t, Twins> Classes;
  for (const Body &B : Bodies)
    if (!Classes[B.Class].Others++)
      for (unsigned Other : B.Refers)
        ++Classes[Bodies[Other].Class].Uses;
  StringMap<Twins> Found;
  for (const auto &[F, Number] : Numbers)
    --(Found[F->getName()] = Classes[Bodies[Number].Class]).Others;
  return Found;
}
