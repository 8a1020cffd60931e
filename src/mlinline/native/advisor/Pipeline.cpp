//===- Pipeline.cpp - Carries out a plan in a tool's pipeline -------------===//
//
// The tool's own pipeline always stays. A plan's extra passes follow lld's, so
// CFI and devirtualisation are done by then. Such a link has two inliners:
//
//   1. lld's sees the code as a plain link does. It decides the calls that a
//      rule takes, as that link would, and keeps the rest.
//   2. The one among the extra passes asks the policy.
//
// Between the two, passes over single functions are skipped, since the later
// extra passes do the same work on the code that the policy leaves.
//
//===----------------------------------------------------------------------===//

#include "advisor/Pipeline.h"
#include "advisor/Library.h"
#include "advisor/Scope.h"
#include "advisor/Versions.h"

#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"

#include <mutex>

using namespace llvm;
using namespace mlinline;

namespace {

/// Returns the option, unless the user has set it or this LLVM lacks it.
cl::Option *setOption(StringRef Text) {
  auto [Name, Value] = Text.ltrim('-').split('=');
  cl::Option *Found = cl::getRegisteredOptions().lookup(Name);
  bool Failed = !Found || Found->getNumOccurrences() ||
                Found->addOccurrence(0, Name, Value);
  return Failed ? nullptr : Found;
}

/// LLVM's options hold for the whole process. A link can go on from its merged
/// module to ThinLTO's, which may be built for speed, so each pipeline starts
/// by taking back what the one before it has set.
void exchangeOptions(ArrayRef<std::string> Options) {
  static std::mutex Lock;
  static std::vector<cl::Option *> Ours;
  std::lock_guard<std::mutex> Held(Lock);
  for (cl::Option *Each : std::exchange(Ours, {}))
    Each->reset();
  for (StringRef Text : Options)
    if (cl::Option *Set = setOption(Text))
      Ours.push_back(Set);
}

/// One pipeline, from its building to its end.
struct Course {
  const Plan &Steps;
  AdvisorFactory Factory;
  ModuleAnalysisManager *MAM = nullptr;
  bool Instruments = false, HasExtraPasses = false;
  enum {
    InOwnPasses,
    AfterOwnInliner,
    BeforeExtraInliner,
    InExtraPasses
  } Now = InOwnPasses;

  bool runs(StringRef Pass, Any &IR) const {
    if (Now == InExtraPasses)
      return !is_contained(Steps.Skipped, Pass);
    return Now == InOwnPasses ||
           !(any_cast<const Function *>(&IR) || any_cast<const Loop *>(&IR));
  }

  std::optional<Rule> unfit(const Module &M) const {
    if (withoutRules())
      return std::nullopt;
    if (Instruments || isInstrumented(M))
      return Rule::Instrumentation;
    if (!isForSize(M))
      return Rule::Speed;
    return std::nullopt;
  }

  AdvisorPtr advisor(Start S) {
    // The early inliner shapes the code that a profile's hashes describe.
    if (S.IC.Pass == InlinePass::EarlyInliner)
      return heuristicAdvisor(S);
    if (Now == BeforeExtraInliner) {
      Now = InExtraPasses;
      S.Settled = true;
      return Factory(S);
    }
    S.Unfit = unfit(S.M);
    if (S.Unfit || S.link() == Link::None || Steps.InLink == Plan::Heuristic)
      return Factory(S);
    if (!withoutRules())
      forbidNewLibraryCalls(S.M, S.FAM);
    if (!HasExtraPasses || !isAllForLeastSize(S.M))
      return Factory(S);
    exchangeOptions(Steps.Options);
    Now = AfterOwnInliner;
    return rulesAdvisor(S);
  }
};

// LLVM calls the factory through a plain pointer. A linker runs one pipeline on
// each of its threads.
thread_local Course *Current;

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                             InlineParams Params, InlineContext IC) {
  return Current->advisor({M, *Current->MAM, FAM, Params, IC}).release();
}

struct ExtraPasses : MLINLINE_PASS<ExtraPasses> {
  ExtraPasses(PassBuilder &PB, Course &C) : PB(PB), C(C) {}
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &MAM) {
    if (C.Now != Course::AfterOwnInliner)
      return PreservedAnalyses::all();
    C.Now = Course::BeforeExtraInliner;
    std::string Text = C.Steps.Passes;
    if (size_t At = Text.find("<Oz>"); At != Text.npos)
      Text.replace(At, 4, MLINLINE_LEVEL_OZ);
    ModulePassManager MPM;
    if (Error E = PB.parsePassPipeline(MPM, Text)) {
      M.getContext().emitError(
          "mlinline: this LLVM lacks the policy's passes: " +
          toString(std::move(E)));
      return PreservedAnalyses::all();
    }
    return MPM.run(M, MAM);
  }

  PassBuilder &PB;
  Course &C;
};

void addExtraPasses(PassBuilder &PB, std::shared_ptr<Course> C) {
  PB.registerFullLinkTimeOptimizationLastEPCallback(
      [&PB, C](ModulePassManager &MPM, auto...) {
        C->HasExtraPasses = true;
        MPM.addPass(ExtraPasses(PB, *C));
      });
  PB.getPassInstrumentationCallbacks()->registerShouldRunOptionalPassCallback(
      [C](StringRef Pass, Any IR) { return C->runs(Pass, IR); });
}

/// Clang registers its sanitizers after a plugin. To see them, the callback
/// that looks must be registered later still.
void watchForInstrumentation(PassBuilder &PB, std::shared_ptr<Course> C) {
  auto Look = [C](ModulePassManager &MPM, auto...) {
    std::string Passes;
    raw_string_ostream Stream(Passes);
    MPM.printPipeline(Stream, [](StringRef Class) { return Class; });
    C->Instruments |= instruments(Passes);
  };
  PB.registerPipelineStartEPCallback(
      [&PB, Look](auto &&...) { PB.registerOptimizerLastEPCallback(Look); });
}

} // namespace

void mlinline::registerPlan(PassBuilder &PB, const Plan &Steps,
                            AdvisorFactory Factory) {
  // LLVM stops asking a model, and inlines nothing more, once it thinks that
  // the module has doubled. It does not see inline functions vanish, so
  // templates get there while they shrink. features.py has the same figure.
  [[maybe_unused]] static const cl::Option *Raised =
      setOption("ml-advisor-size-increase-threshold=20");
  exchangeOptions({});
  auto C = std::make_shared<Course>(Course{Steps, std::move(Factory)});
  watchForInstrumentation(PB, C);
  if (!Steps.Passes.empty())
    addExtraPasses(PB, C);
  PB.registerAnalysisRegistrationCallback([C](ModuleAnalysisManager &MAM) {
    Current = C.get();
    C->MAM = &MAM;
    MAM.registerPass([] { return PluginInlineAdvisorAnalysis(createAdvisor); });
  });
}
