//===- Advisor.cpp - Hands the inliner's decisions to a Decider -----------===//
//
// The advisor derives from LLVM's MLInlineAdvisor, so the features, and the
// calls that get a question at all, are those of a model embedded in LLVM.
//
//===----------------------------------------------------------------------===//

#include "advisor/Advisor.h"
#include "advisor/PluginFeatures.h"
#include "advisor/Runtime.h"
#include "advisor/Versions.h"

#include "llvm/Analysis/MLInlineAdvisor.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/StructuralHash.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/xxhash.h"

#include <cstdlib>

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

auto featureBuffer(LLVMContext &Ctx) {
  auto Make = [&Ctx](const std::vector<TensorSpec> &Specs) {
    return std::make_unique<FeatureBuffer>(Ctx, Specs);
  };
  return MLINLINE_RUNNER_FROM(Make);
}

/// In instructions. LLVM's growth limit is on the module, so it lets all code
/// flow into one function, whose passes then take quadratic time or worse.
constexpr int64_t MaxCalleeSize = 1000, MaxCallerSize = 5000;

bool recommends(InlineAdvisor &Heuristic, CallBase &CB) {
  std::unique_ptr<InlineAdvice> Advice = Heuristic.getAdvice(CB);
  Advice->recordUnattemptedInlining();
  return Advice->isInliningRecommended();
}

class RulesAdvisor : public InlineAdvisor {
public:
  explicit RulesAdvisor(const Start &S)
      : InlineAdvisor(S.M, S.FAM), Default(heuristicAdvisor(S)),
        Safety(S.M, S.FAM, S.link(), S.Unfit, S.Earlier, S.Settled) {}

private:
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &CB) override {
    if (withoutRules() || !Safety.ruleFor(CB)) {
      Safety.noteAnswer(CB, /*Inline=*/false, /*Departs=*/true);
      return getAdvice(CB, /*MandatoryOnly=*/true);
    }
    std::optional<Ruling> R = Safety.judge(CB, recommends(*Default, CB));
    bool Inline = R && R->Inline;
    Safety.noteAnswer(CB, Inline, /*Departs=*/false);
    return std::make_unique<InlineAdvice>(this, CB, getCallerORE(CB), Inline);
  }

  AdvisorPtr Default;
  Rules Safety;
};

class Advisor : public MLInlineAdvisor {
public:
  Advisor(const Start &S, std::unique_ptr<Decider> D)
      : MLInlineAdvisor(S.M, S.MAM, featureBuffer(S.M.getContext()),
                        [this](CallBase &CB) { return askHeuristic(CB); }),
        Default(heuristicAdvisor(S)), D(std::move(D)),
        Features(featureNames().size()),
        Safety(S.M, S.FAM, S.link(), S.Unfit, S.Earlier, S.Settled),
        Callable(S.Earlier.Callable),
        MayLackLibrary(S.link() == Link::None && !WithoutRules &&
                       !hasCLibrary(S.M, /*IsWholeProgram=*/false)) {
    if (S.OnlyMarked)
      Safety.keepToMarked();
    if (S.link() == Link::Full)
      Folds = findTwins(S.M);
  }

private:
  bool askHeuristic(CallBase &CB) { return recommends(*Default, CB); }

  std::optional<Ruling> ruling(CallBase &CB, bool Heuristic) {
    if (WithoutRules)
      return std::nullopt;
    if (std::optional<Ruling> R = Safety.judge(CB, Heuristic))
      return R;
    if (!Heuristic && (getIRSize(*CB.getCalledFunction()) > MaxCalleeSize ||
                       getIRSize(*CB.getCaller()) > MaxCallerSize))
      return Ruling{Rule::Growth, false};
    return std::nullopt;
  }

  /// Under -ml-inliner-skip-policy, LLVM takes the heuristic's yes by itself.
  std::unique_ptr<InlineAdvice>
  unlessOverruled(CallBase &CB, std::unique_ptr<InlineAdvice> Yes) {
    OptimizationRemarkEmitter &ORE = getCallerORE(CB);
    if (getMandatoryKind(CB, FAM, ORE) == MandatoryInliningKind::Always)
      return Yes;
    std::optional<Ruling> R = Safety.judge(CB, /*Heuristic=*/true);
    if (!R || R->Inline)
      return Yes;
    Yes->recordUnattemptedInlining();
    return std::make_unique<InlineAdvice>(this, CB, ORE, false);
  }

  /// LLVM says no, without asking a model, to a function that calls itself, to
  /// unreachable code, and to everything past the growth limit. The heuristic
  /// inlines some of those, and a program may depend on it.
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &CB) override {
    Asked = false;
    std::unique_ptr<InlineAdvice> Advice = MLInlineAdvisor::getAdviceImpl(CB);
    if (Asked || WithoutRules)
      return Advice;
    if (Advice->isInliningRecommended())
      return unlessOverruled(CB, std::move(Advice));
    bool Heuristic = askHeuristic(CB);
    if (!Heuristic && CB.getCaller() != CB.getCalledFunction())
      return Advice;

    Ruling R{isForcedToStop() ? Rule::Growth : Rule::Unasked, Heuristic};
    R = Safety.judge(CB, Heuristic).value_or(R);
    std::fill(Features.begin(), Features.end(), 0);
    D->witness({CB, *CB.getCaller(), *CB.getCalledFunction(), Features,
                Heuristic, /*Asked=*/false},
               R);
    if (!R.Inline)
      return Advice;
    Advice->recordUnattemptedInlining();
    if (isForcedToStop())
      return std::make_unique<InlineAdvice>(this, CB, getCallerORE(CB), true);
    return std::make_unique<MLInlineAdvice>(this, CB, getCallerORE(CB), true);
  }

  std::unique_ptr<MLInlineAdvice>
  getAdviceFromModel(CallBase &CB, OptimizationRemarkEmitter &ORE) override {
    Asked = true;
    Question Q{CB, *CB.getCaller(), *CB.getCalledFunction(), Features,
               askHeuristic(CB)};
    History &Past = Histories[Q.Callee.getName()];
    for (size_t I = 0; I < llvmFeatureCount(); ++I)
      Features[I] = *ModelRunner->getTensor<int64_t>(I);
    pluginFeatures(
        CB, Q.Heuristic, getCachedFPI(*CB.getCaller()).TotalInstructionCount,
        Past, Folds, MutableArrayRef(Features).drop_front(llvmFeatureCount()));
    bool Inline;
    if (std::optional<Ruling> R = ruling(CB, Q.Heuristic)) {
      D->witness(Q, *R);
      Inline = R->Inline;
    } else {
      Inline = D->decide(Q);
    }
    bool Departs = Inline != Q.Heuristic;
    // Other code than a plain compile's may hold the makings of a memset.
    if (Departs && MayLackLibrary && !Safety.hasDeparted())
      Callable.forbidNewCalls(M, FAM);
    Safety.noteAnswer(CB, Inline, Departs);
    ++(Inline ? Past.Inlined : Past.Kept);
    return std::make_unique<MLInlineAdvice>(this, CB, ORE, Inline);
  }

  std::unique_ptr<InlineAdvisor> Default;
  std::unique_ptr<Decider> D;
  std::vector<int64_t> Features;
  StringMap<History> Histories;
  Folding Folds;
  Rules Safety;
  Library &Callable;
  bool Asked = false;
  const bool WithoutRules = withoutRules();
  const bool MayLackLibrary;
};

} // namespace

AdvisorPtr mlinline::heuristicAdvisor(const Start &S) {
  return std::make_unique<DefaultInlineAdvisor>(S.M, S.FAM, S.Params, S.IC);
}

AdvisorPtr mlinline::rulesAdvisor(const Start &S) {
  return std::make_unique<RulesAdvisor>(S);
}

bool mlinline::withoutRules() {
  return StringRef(getenv("MLINLINE_WITHOUT_RULES")) == "1";
}

Link Start::link() const {
  // A plan's extra passes, or a user's own pipeline, do not know of the link.
  if (M.getSourceFileName() == "ld-temp.o")
    return Link::Full;
  return IC.LTOPhase == ThinOrFullLTOPhase::ThinLTOPostLink ? Link::Thin
                                                            : Link::None;
}

AdvisorPtr mlinline::modelAdvisor(const Start &S, std::unique_ptr<Decider> D) {
  return std::make_unique<Advisor>(S, std::move(D));
}

uint64_t mlinline::fingerprint(const Function &F) {
  StringRef File = sys::path::filename(F.getParent()->getSourceFileName());
  // ThinLTO appends the hash of a file's bitcode, which holds a policy's mark.
  StringRef Name = F.getName().split(".llvm.").first;
  return xxh3_64bits((File + ":" + Name + ":" +
                      Twine(StructuralHash(F, /*DetailedHash=*/true)))
                         .str());
}

PolicyDecider::PolicyDecider(const Network &P, const Module &M) : P(P) {
  if (!P.hasSites())
    return;
  for (const Function &F : M) {
    if (F.isDeclaration())
      continue;
    uint64_t Print = Fingerprints[F.getName()] = fingerprint(F);
    // An entry for one function says which of several programs this is.
    if (std::optional<uint64_t> Offset = P.site(Print)) {
      ProgramOffset = *Offset;
      Asked[Print] = 0;
    }
  }
}

bool PolicyDecider::decide(const Question &Q) {
  if (P.hasSites()) {
    int64_t Key = 3 * Fingerprints.lookup(Q.Caller.getName()) +
                  Fingerprints.lookup(Q.Callee.getName()) + ProgramOffset;
    if (std::optional<uint64_t> Answers = P.site(Key))
      return *Answers >> std::min(Asked[Key]++, 63u) & 1;
  }
  return P.decide(Q.Features);
}
