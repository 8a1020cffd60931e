//===- Advisor.cpp - Hands the inliner's decisions to a Decider -----------===//
//
// The advisor derives from LLVM's MLInlineAdvisor, so the features, and the
// calls that get a question at all, are those of a model embedded in LLVM.
//
//===----------------------------------------------------------------------===//

#include "Advisor.h"

#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// Holds the features that the base class computes. It is never evaluated.
class FeatureBuffer : public MLModelRunner {
public:
  FeatureBuffer(LLVMContext &Ctx, const std::vector<TensorSpec> &Specs)
      : MLModelRunner(Ctx, Kind::NoOp, Specs.size()) {
    for (size_t I = 0; I < Specs.size(); ++I)
      setUpBufferForTensor(I, Specs[I], nullptr);
  }

private:
  void *evaluateUntyped() override { llvm_unreachable("a Decider decides"); }
};

class Advisor : public MLInlineAdvisor {
public:
  Advisor(Module &M, ModuleAnalysisManager &MAM,
          std::unique_ptr<InlineAdvisor> Default, std::unique_ptr<Decider> D)
      : MLInlineAdvisor(
            M, MAM,
            [&M](const std::vector<TensorSpec> &Specs) {
              return std::make_unique<FeatureBuffer>(M.getContext(), Specs);
            },
            [this](CallBase &CB) { return askHeuristic(CB); }),
        Default(std::move(Default)), D(std::move(D)),
        Features(featureNames().size()) {}

private:
  bool askHeuristic(CallBase &CB) {
    std::unique_ptr<InlineAdvice> Advice = Default->getAdvice(CB);
    Advice->recordUnattemptedInlining();
    return Advice->isInliningRecommended();
  }

  std::unique_ptr<MLInlineAdvice>
  getAdviceFromModel(CallBase &CB, OptimizationRemarkEmitter &ORE) override {
    for (size_t I = 0; I < Features.size(); ++I)
      Features[I] = *ModelRunner->getTensor<int64_t>(I);
    bool Inline = D->decide({*CB.getCaller(), *CB.getCalledFunction(), Features,
                             [&] { return askHeuristic(CB); }});
    return std::make_unique<MLInlineAdvice>(this, CB, ORE, Inline);
  }

  std::unique_ptr<InlineAdvisor> Default;
  std::unique_ptr<Decider> D;
  std::vector<int64_t> Features;
};

// LLVM calls the factory through a plain pointer, without the module analysis
// manager. A linker runs one pipeline on each of its threads.
thread_local ModuleAnalysisManager *CurrentMAM;
thread_local DeciderFactory CurrentFactory;

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                             InlineParams Params, InlineContext IC) {
  auto Default = std::make_unique<DefaultInlineAdvisor>(M, FAM, Params, IC);
  // The early inliner shapes the code that a profile's hashes describe.
  std::unique_ptr<Decider> D =
      IC.Pass == InlinePass::EarlyInliner ? nullptr : CurrentFactory(M);
  if (!D)
    return Default.release();
  return new Advisor(M, *CurrentMAM, std::move(Default), std::move(D));
}

} // namespace

uint64_t mlinline::fingerprint(const Function &F) {
  StringRef File = sys::path::filename(F.getParent()->getSourceFileName());
  return xxh3_64bits((File + ":" + F.getName() + ":" +
                      Twine(StructuralHash(F, /*DetailedHash=*/true)))
                         .str());
}

PolicyDecider::PolicyDecider(const Policy &P, const Module &M) : P(P) {
  if (P.hasSites())
    for (const Function &F : M)
      if (!F.isDeclaration())
        Fingerprints[F.getName()] = fingerprint(F);
}

bool PolicyDecider::decide(const Question &Q) {
  if (P.hasSites())
    if (std::optional<bool> Tuned =
            P.site(3 * Fingerprints.lookup(Q.Caller.getName()) +
                   Fingerprints.lookup(Q.Callee.getName())))
      return *Tuned;
  return P.decide(Q.Features);
}

void mlinline::registerAdvisor(PassBuilder &PB, DeciderFactory Factory) {
  PB.registerAnalysisRegistrationCallback([Factory](
                                              ModuleAnalysisManager &MAM) {
    CurrentMAM = &MAM;
    CurrentFactory = Factory;
    MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  });
}
