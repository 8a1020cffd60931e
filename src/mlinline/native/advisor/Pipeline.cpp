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
// extra passes do the same work on the code that the policy leaves. A function
// that is not known to be harmless gets lld's passes, and no extra one.
//
// ThinLTO's backends get no extra passes, but may get the options and rewrites.
//
//===----------------------------------------------------------------------===//

#include "advisor/Pipeline.h"
#include "advisor/Choices.h"
#include "advisor/FrameHelpers.h"
#include "advisor/FramePointers.h"
#include "advisor/Options.h"
#include "advisor/Rewrites.h"
#include "advisor/Scope.h"
#include "advisor/Versions.h"

#include "llvm/Analysis/LazyCallGraph.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"

using namespace llvm;
using namespace mlinline;

namespace {

void report(Module &M, Error E) {
  if (E)
    M.getContext().emitError("mlinline: " + toString(std::move(E)));
}

/// The one function that a pass is about to change, if it is such a pass.
const Function *functionOf(Any &IR) {
  if (const auto *Whole = any_cast<const Function *>(&IR))
    return *Whole;
  const auto *Part = any_cast<const Loop *>(&IR);
  return Part ? (*Part)->getHeader()->getParent() : nullptr;
}

/// One pipeline, from its building to its end.
struct Course {
  const Plan &Steps;
  AdvisorFactory Factory;
  Asking Asked;
  ModuleAnalysisManager *MAM = nullptr;
  bool Instruments = false, HasExtraPasses = false, HasSetOptions = false;
  enum {
    InOwnPasses,
    AfterOwnInliner,
    BeforeExtraInliner,
    InExtraPasses
  } Now = InOwnPasses;

  Precedents Earlier = {};
  std::optional<Rewrites> Chosen = std::nullopt; // If the plan applies.

  bool runs(StringRef Pass, Any &IR) const {
    if (Now == InOwnPasses)
      return true;
    const Function *F = functionOf(IR);
    if (F && Earlier.AsTheyAre.contains(F->getName()))
      return Now == AfterOwnInliner;
    return Now == InExtraPasses ? !is_contained(Steps.Skipped, Pass) : !F;
  }

  /// Called before each pass.
  void restrictLibrary(Any &IR) {
    if (!Earlier.Callable.isRestricted())
      return;
    auto Impose = [this](const Function &F) {
      Module &M = const_cast<Module &>(*F.getParent());
      Earlier.Callable.impose(
          F,
          MAM->getResult<FunctionAnalysisManagerModuleProxy>(M).getManager());
    };
    if (const auto *Whole = any_cast<const Module *>(&IR))
      for_each(**Whole, Impose);
    else if (const auto *Cycle = any_cast<const LazyCallGraph::SCC *>(&IR))
      for (const LazyCallGraph::Node &Each : **Cycle)
        Impose(Each.getFunction());
    else if (const Function *F = functionOf(IR))
      Impose(*F);
  }

  std::optional<Rule> unfit(const Module &M) const {
    if (withoutRules())
      return std::nullopt;
    if (Instruments || isInstrumented(M))
      return Rule::Instrumentation;
    if (!isForAnyOf(M, Steps.Architectures))
      return Rule::Target;
    if (!isForSize(M))
      return Rule::Speed;
    return std::nullopt;
  }

  /// A link without the switch goes by what its compiles had.
  bool isAskedIn(const Start &S) const {
    return Asked != Asking::ByMarks ||
           (S.link() != Link::None && hasMarkedCode(S.M));
  }

  const char *placeOfCompile(ThinOrFullLTOPhase Phase) const {
    if (Phase == ThinOrFullLTOPhase::ThinLTOPreLink &&
        Steps.has(place::ThinLink))
      return place::ThinCompile;
    if (Phase == ThinOrFullLTOPhase::FullLTOPreLink &&
        Steps.has(place::FullLink))
      return place::FullCompile;
    return place::Compile;
  }

  const char *placeOf(const Start &S) const {
    if (S.link() == Link::None)
      return placeOfCompile(S.IC.LTOPhase);
    const char *Own =
        S.link() == Link::Thin ? place::ThinLink : place::FullLink;
    // If the link alone has the switch, the policy can decide nowhere else.
    bool IsOnlyChance = Asked == Asking::BySwitch && !hasMarkedCode(S.M);
    return IsOnlyChance && !Steps.has(Own) ? place::Compile : Own;
  }

  AdvisorPtr advisor(Start S) {
    // The early inliner shapes the code that a profile's hashes describe.
    if (S.IC.Pass == InlinePass::EarlyInliner)
      return heuristicAdvisor(S);
    if (Now == BeforeExtraInliner) {
      Now = InExtraPasses;
      S.Settled = true;
      S.Place = place::FullLink;
      return Factory(S);
    }
    // Analyses still refer to the library's table.
    Earlier = {std::move(Earlier.Callable)};
    Chosen.reset();
    bool IsAsked = isAskedIn(S);
    if (IsAsked)
      prepare(S);
    bool IsThin = S.link() == Link::Thin && Steps.InThinLink;
    bool Applies = IsAsked && (HasExtraPasses || IsThin) && decidesInLink(S) &&
                   isAllForLeastSize(S.M, S.OnlyMarked);
    // It finds out what the rules hold, on which the options depend.
    AdvisorPtr First = Applies ? rulesAdvisor(S) : nullptr;
    if (Applies)
      Chosen.emplace(Steps.Rewrites, S.M, S.link());
    // A module of data alone need not wait for any options.
    bool HasCode = !all_of(S.M, std::mem_fn(&Function::isDeclarationForLinker));
    if ((Applies || IsThin) && HasCode && !std::exchange(HasSetOptions, true))
      report(S.M, setOptions(options(S.M), S.M, IsThin));
    if (!Applies || IsThin)
      return IsAsked ? Factory(S) : heuristicAdvisor(S);
    Now = AfterOwnInliner;
    return First;
  }

  bool decidesInLink(const Start &S) const {
    return !S.Unfit && S.link() != Link::None && Steps.has(S.Place);
  }

  void prepare(Start &S) {
    S.Place = placeOf(S);
    S.OnlyMarked = Asked == Asking::ByMarks;
    S.Unfit = unfit(S.M);
    markExempt(S.M);
    findLeftAlone(Steps.Choices, S.M, Earlier);
    report(S.M, raiseGrowthLimit());
    if (decidesInLink(S) && !withoutRules())
      Earlier.Callable.forbidNewCalls(S.M, S.FAM);
  }

  std::vector<std::string> options(const Module &M) const {
    if (!Chosen)
      return {};
    std::vector<std::string> Texts = Chosen->options();
    for (const Plan::Option &Each : Steps.Options)
      if (!Earlier.ForbidsOptions && isForAnyOf(M, Each.Architectures))
        Texts.push_back(Each.Text);
    // Its time grows with the square of a function's blocks, and in a generated
    // scanner exceeds that of all the rest of the link.
    if (is_contained(Texts, "-apply-ext-tsp-for-size"))
      Texts.push_back("-ext-tsp-block-placement-max-blocks=1000");
    return Texts;
  }
};

// LLVM calls the factory through a plain pointer. A linker runs one pipeline on
// each of its threads.
thread_local Course *Current;

InlineAdvisor *createAdvisor(Module &M, FunctionAnalysisManager &FAM,
                             InlineParams Params, InlineContext IC) {
  Start S{M, *Current->MAM, FAM, Params, IC, Current->Earlier};
  return Current->advisor(S).release();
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
    MPM.run(M, MAM);
    for (const Plan::FramePointerRule &Rule : C.Steps.FramePointers)
      addFramePointers(M, Rule, C.Earlier);
    report(M, followChoices(C.Steps.Choices, M, MAM, PB, C.Earlier));
    C.Chosen->apply(M, C.Earlier);
    return PreservedAnalyses::none();
  }

  PassBuilder &PB;
  Course &C;
};

struct RewriteThinModule : MLINLINE_PASS<RewriteThinModule> {
  explicit RewriteThinModule(Course &C) : C(C) {}
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    if (!C.Chosen || C.Now != Course::InOwnPasses)
      return PreservedAnalyses::all();
    C.Chosen->apply(M, C.Earlier);
    return PreservedAnalyses::none();
  }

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
    // A pass manager hands out its passes' classes only to have them printed.
    MPM.printPipeline(nulls(), [&](StringRef Class) {
      C->Instruments |= isInstrumentingPass(Class);
      return Class;
    });
  };
  PB.registerPipelineStartEPCallback(
      [&PB, Look](auto &&...) { PB.registerOptimizerLastEPCallback(Look); });
}

void takeInliner(Course &C) {
  if (C.MAM && C.MAM->registerPass(
                   [] { return PluginInlineAdvisorAnalysis(createAdvisor); }))
    Current = &C;
}

} // namespace

void mlinline::registerPlan(PassBuilder &PB, const Plan &Steps,
                            AdvisorFactory Factory, Asking Asked) {
  takeBackOptions();
  auto C = std::make_shared<Course>(Course{Steps, std::move(Factory), Asked});
  if (Asked != Asking::ByMarks)
    watchForInstrumentation(PB, C);
  if (!Steps.Passes.empty())
    addExtraPasses(PB, C);
  if (!Steps.Rewrites.empty())
    prepareForFrameHelpers();
  if (Steps.InThinLink)
    PB.registerOptimizerLastEPCallback([C](ModulePassManager &MPM, auto...) {
      MPM.addPass(RewriteThinModule(*C));
    });
  PB.registerAnalysisRegistrationCallback([C](ModuleAnalysisManager &MAM) {
    if (C->MAM)
      return; // A pass may make managers of its own, which do not last.
    C->MAM = &MAM;
    if (C->Asked == Asking::Always)
      takeInliner(*C);
  });
  if (PassInstrumentationCallbacks *Hooks =
          PB.getPassInstrumentationCallbacks())
    Hooks->registerBeforeNonSkippedPassCallback(
        [C](StringRef, Any IR) { C->restrictLibrary(IR); });
  // The first to register has the inliner. An advisor that is a part of the
  // tool waits for the first pass, and so yields to a plugin.
  if (Asked != Asking::Always)
    PB.getPassInstrumentationCallbacks()->registerBeforeNonSkippedPassCallback(
        [C, Tried = false](StringRef, Any) mutable {
          if (!std::exchange(Tried, true))
            takeInliner(*C);
        });
}
