//===- Choices.cpp - What a plan does to single functions -----------------===//

#include "advisor/Choices.h"
#include "advisor/Hazards.h"
#include "advisor/Rewrites.h"
#include "advisor/Versions.h"

#include "llvm/IR/Instructions.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/PassInfo.h"
#include "llvm/PassRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/MD5.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// LLVM asks a gate only about the passes that no function needs to be right.
class SkippingGate : public OptPassGate {
public:
  void skip(StringRef Pass, const Function &F) {
    Skipped[("function (" + F.getName() + ")").str()].insert(Pass);
  }

  bool isEnabled() const override { return !Skipped.empty(); }
  bool shouldRunPass(StringRef Pass,
                     StringRef Unit) MLINLINE_GATE_CONST override {
    auto Found = Skipped.find(Unit);
    // Before 22, LLVM names a pass by its title, and not by its option. A
    // linker knows the titles only once it has begun to generate code.
    auto IsThis = [Pass](StringRef Option) {
      const auto *Info = PassRegistry::getPassRegistry()->getPassInfo(Option);
      return Option == Pass || (Info && Info->getPassName() == Pass);
    };
    return Found == Skipped.end() || none_of(Found->second.keys(), IsThis);
  }

private:
  StringMap<StringSet<>> Skipped;
};

/// plan.py has the same.
int64_t keyOf(const Function &F) {
  return uint32_t(MD5Hash(F.getName().split('.').first));
}

/// Whether a call could become a jump. A program may need that to bound its
/// stack.
bool mayEndInJump(const Function &F) {
  return any_of(F, [](const BasicBlock &Block) {
    const Instruction *Last = Block.getTerminator()->getPrevNode();
    while (Last && (!makesCode(*Last) || isa<CastInst, ExtractValueInst>(Last)))
      Last = Last->getPrevNode();
    const auto *Call = dyn_cast_or_null<CallInst>(Last);
    const BasicBlock *Next = Block.getSingleSuccessor();
    return Call && Call->isTailCall() &&
           isa<ReturnInst>((Next ? Next : &Block)->getTerminator());
  });
}

} // namespace

void mlinline::findLeftAlone(ArrayRef<Plan::Choice> Choices, const Module &M,
                             Precedents &Earlier) {
  for (const Plan::Choice &Each : Choices)
    if (Each.Text == "leave")
      for (const Function &F : M)
        if (!F.isDeclaration() && llvm::binary_search(Each.Functions, keyOf(F)))
          Earlier.LeftAlone.insert(F.getName());
}

Error mlinline::followChoices(ArrayRef<Plan::Choice> Choices, Module &M,
                              ModuleAnalysisManager &MAM, PassBuilder &PB,
                              const Precedents &Earlier) {
  if (Choices.empty())
    return Error::success();
  auto &FAM = MAM.getResult<FunctionAnalysisManagerModuleProxy>(M).getManager();
  std::vector<std::pair<int64_t, Function *>> Free;
  for (Function &F : M)
    if (!F.isDeclaration() && mayRewrite(F, Earlier))
      Free.emplace_back(keyOf(F), &F);
  auto Gate = std::make_unique<SkippingGate>();
  for (const Plan::Choice &Each : Choices) {
    auto [Verb, Pass] = StringRef(Each.Text).split(' ');
    FunctionPassManager Passes;
    if (Verb == "run")
      if (Error E = PB.parsePassPipeline(Passes, Pass))
        return E;
    // These decide what stands between a call and the return.
    bool MovesCode = Verb == "run" || Pass == "codegenprepare";
    for (auto [Key, F] : Free) {
      if (!llvm::binary_search(Each.Functions, Key) ||
          (MovesCode && mayEndInJump(*F)))
        continue;
      if (Verb == "skip")
        Gate->skip(Pass, *F);
      else if (Verb == "mark")
        F->addFnAttr(Pass, "true");
      else
        Passes.run(*F, FAM);
    }
  }
  // A user who bisects the passes has a gate already.
  if (!M.getContext().getOptPassGate().isEnabled())
    M.getContext().setOptPassGate(*Gate.release());
  return Error::success();
}
