//===- Twins.cpp - The functions that a link is likely to fold ------------===//
//
// As in a linker, functions start in one class if their own code is alike, and
// are parted while they refer to functions of different classes.
//
//===----------------------------------------------------------------------===//

#include "advisor/Hazards.h"
#include "advisor/PluginFeatures.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/GetElementPtrTypeIterator.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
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

/// LLVM keeps one object for each constant and type.
uint64_t identity(const void *Object) {
  return reinterpret_cast<uintptr_t>(Object);
}

using Numbering = DenseMap<const Value *, unsigned>;

Body roughBody(const Function &F, const Numbering &All) {
  Body B;
  for (const Instruction &I : instructions(F)) {
    if (!makesCode(I))
      continue;
    B.Class = mixed(mixed(B.Class, I.getOpcode()), I.getType()->getTypeID());
    for (const Value *Operand : I.operands())
      if (auto Defined = All.find(Operand); Defined != All.end())
        B.Refers.push_back(Defined->second);
      else if (isa<Constant>(Operand))
        B.Class = mixed(B.Class, identity(Operand));
  }
  return B;
}

/// What its operands do not tell. Instances of a template name different
/// structures, of which only sizes and offsets reach the machine's code.
uint64_t detailsOf(const Instruction &I, const DataLayout &Layout) {
  if (const auto *Compare = dyn_cast<CmpInst>(&I))
    return Compare->getPredicate();
  if (const auto *Local = dyn_cast<AllocaInst>(&I))
    return bytesOfLocal(*Local);
  uint64_t Hash = identity(I.getType());
  if (isa<GetElementPtrInst>(I))
    for (auto At = gep_type_begin(I), End = gep_type_end(I); At != End; ++At) {
      const auto *Index = dyn_cast<ConstantInt>(At.getOperand());
      if (Index && Index->isZero())
        continue;
      TypeSize Step = Index && At.isStruct()
                          ? Layout.getStructLayout(At.getStructType())
                                ->getElementOffset(Index->getZExtValue())
                          : Layout.getTypeAllocSize(At.getIndexedType());
      Hash = mixed(Hash, Step.getKnownMinValue());
    }
  return Hash;
}

Body exactBody(const Function &F, const Numbering &All) {
  Body B = roughBody(F, All);
  Numbering Own;
  auto Number = [&](const Value *V) {
    return Own.try_emplace(V, Own.size()).first->second;
  };
  for (const Argument &Each : F.args())
    Number(&Each);
  for (const Instruction &I : instructions(F)) {
    if (!makesCode(I))
      continue;
    // lld folds no function that has an exception table.
    uint64_t Details = I.isEHPad()
                           ? identity(&F)
                           : detailsOf(I, F.getParent()->getDataLayout());
    B.Class = mixed(mixed(B.Class, Details), Number(&I));
    for (const Value *Operand : I.operands())
      if (!isa<Constant, MetadataAsValue>(Operand))
        B.Class = mixed(B.Class, Number(Operand));
  }
  return B;
}

StringMap<Twins> twinsBy(Body (*BodyOf)(const Function &, const Numbering &),
                         const Module &M) {
  Numbering Numbers;
  for (const Function &F : M)
    if (!F.isDeclaration())
      Numbers.try_emplace(&F, Numbers.size());
  std::vector<Body> Bodies;
  for (const Function &F : M)
    if (!F.isDeclaration())
      Bodies.push_back(BodyOf(F, Numbers));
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

} // namespace

Folding mlinline::findTwins(const Module &M) {
  return {twinsBy(roughBody, M), twinsBy(exactBody, M)};
}
