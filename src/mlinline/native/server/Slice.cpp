//===- Slice.cpp - Compiles only what a flip can change -------------------===//

#include "server/Slice.h"
#include "server/LinkPipeline.h"

#include "llvm/Analysis/LazyCallGraph.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/TargetParser/Triple.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;
using namespace mlinline;

void Script::add(StringRef Caller, StringRef Callee, StringRef Answers) {
  std::string &Reversed = Pending[Caller][Callee] = Answers.str();
  std::reverse(Reversed.begin(), Reversed.end());
  if (Answers.contains('1'))
    Inlined.insert(Callee);
}

std::optional<bool> Script::next(const Function &Caller,
                                 const Function &Callee) {
  auto Callees = Pending.find(Caller.getName());
  if (Callees == Pending.end())
    return std::nullopt;
  auto Answers = Callees->second.find(Callee.getName());
  if (Answers == Callees->second.end())
    return std::nullopt;
  bool Inline = Answers->second.back() == '1';
  if (Answers->second.size() > 1)
    Answers->second.pop_back();
  return Inline;
}

namespace {

Script Following;

/// Inlines what the script says and nothing else, so it needs no features.
class ScriptAdvisor : public InlineAdvisor {
public:
  ScriptAdvisor(Module &M, FunctionAnalysisManager &FAM)
      : InlineAdvisor(M, FAM) {}

private:
  std::unique_ptr<InlineAdvice> getAdviceImpl(CallBase &CB) override {
    OptimizationRemarkEmitter &ORE = getCallerORE(CB);
    const Function &Callee = *CB.getCalledFunction();
    bool Inline =
        Following.next(*CB.getCaller(), Callee)
            .value_or(CB.hasFnAttr(Attribute::AlwaysInline)) &&
        getMandatoryKind(CB, FAM, ORE) != MandatoryInliningKind::Never;
    return std::make_unique<InlineAdvice>(this, CB, ORE, Inline);
  }
};

void eraseKeepAlives(Module &M) {
  for (StringRef Name : {"llvm.used", "llvm.compiler.used", "llvm.global_ctors",
                         "llvm.global_dtors", "llvm.global.annotations"})
    if (GlobalVariable *List = M.getNamedGlobal(Name))
      List->eraseFromParent();
}

/// Makes each function's code independent of which others are present.
void isolate(Module &M) {
  StripDebugInfo(M);
  eraseKeepAlives(M);
  M.setModuleInlineAsm("");
  for (GlobalValue &G :
       make_early_inc_range(concat<GlobalValue>(M.aliases(), M.ifuncs()))) {
    GlobalValue *Declared;
    if (auto *Type = dyn_cast<FunctionType>(G.getValueType()))
      Declared = Function::Create(Type, GlobalValue::ExternalLinkage,
                                  G.getAddressSpace(), "", &M);
    else
      Declared = new GlobalVariable(M, G.getValueType(), /*isConstant=*/false,
                                    GlobalValue::ExternalLinkage, nullptr);
    Declared->takeName(&G);
    Declared->setDSOLocal(G.isDSOLocal());
    G.replaceAllUsesWith(Declared);
    G.eraseFromParent();
  }
  for (GlobalObject &G : M.global_objects()) {
    auto *Variable = dyn_cast<GlobalVariable>(&G);
    G.setComdat(nullptr);
    if (Variable && Variable->isConstant())
      continue;
    if (G.hasLocalLinkage())
      G.setLinkage(GlobalValue::ExternalLinkage);
    else if (G.hasLinkOnceODRLinkage())
      G.setLinkage(GlobalValue::WeakODRLinkage);
  }
}

/// A whole program's variables would take longer to emit than a slice's code.
void dropVariables(Module &M) {
  for (GlobalVariable &G : M.globals()) {
    if (G.isDeclaration() || (G.isConstant() && G.hasLocalLinkage()) ||
        G.hasAppendingLinkage())
      continue;
    if (!G.isConstant())
      G.setInitializer(nullptr);
    G.setLinkage(G.isConstant() ? GlobalValue::AvailableExternallyLinkage
                                : GlobalValue::ExternalLinkage);
  }
}

void turnOffOutliner() {
  StringRef Name = "enable-machine-outliner";
  cl::Option &Outliner = *cl::getRegisteredOptions().lookup(Name);
  Outliner.reset();
  Outliner.addOccurrence(0, Name, "never");
}

void runInliner(Module &M, PassBuilder &PB, OptimizationLevel Level,
                ThinOrFullLTOPhase Phase) {
  LoopAnalysisManager LAM;
  FunctionAnalysisManager FAM;
  CGSCCAnalysisManager CGAM;
  ModuleAnalysisManager MAM;
  MAM.registerPass([] {
    return PluginInlineAdvisorAnalysis(
        [](Module &M, FunctionAnalysisManager &FAM, InlineParams,
           InlineContext) -> InlineAdvisor * {
          return new ScriptAdvisor(M, FAM);
        });
  });
  PB.registerModuleAnalyses(MAM);
  PB.registerCGSCCAnalyses(CGAM);
  PB.registerFunctionAnalyses(FAM);
  PB.registerLoopAnalyses(LAM);
  PB.crossRegisterProxies(LAM, FAM, CGAM, MAM);
  // Full LTO inlines in one walk, and simplifies only afterwards.
  if (Phase == ThinOrFullLTOPhase::FullLTOPostLink)
    ModuleInlinerWrapperPass().run(M, MAM);
  else
    PB.buildInlinerPipeline(Level, ThinOrFullLTOPhase::None).run(M, MAM);
}

template <typename Visitor>
void forEachFunctionUsedBy(Function &F, Visitor Visit) {
  for (Instruction &I : instructions(F))
    for (Value *Operand : I.operands())
      if (auto *Used = dyn_cast<Function>(Operand))
        Visit(*Used);
}

} // namespace

Slicer::Slicer(const Start &S, PassBuilder &PB, OptimizationLevel Level,
               Script Base)
    : S(S) {
  Module &M = S.M;
  S.FAM.clear();
  S.Earlier.IsSliced = true;
  turnOffOutliner();
  // If no pass has changed the module since lld's inliner, its graph is still
  // held, and would name functions that have lost their bodies.
  PreservedAnalyses Kept = PreservedAnalyses::all();
  Kept.abandon<LazyCallGraphAnalysis>();
  S.MAM.invalidate(M, Kept);
  isolate(M);
  if (hasLinkPipeline())
    dropVariables(M);
  takeSnapshot(Before);

  // The inliner deletes a discardable function with its last call.
  std::vector<GlobalValue *> Discardable;
  for (Function &F : M)
    if (F.isDiscardableIfUnused())
      Discardable.push_back(&F);
  appendToCompilerUsed(M, Discardable);
  Following = std::move(Base);
  runInliner(M, PB, Level, S.IC.LTOPhase);
  eraseKeepAlives(M);
  takeSnapshot(After);

  // The declarations keep the attributes that the optimiser inferred.
  for (Function &F : M)
    F.deleteBody();
}

void Slicer::takeSnapshot(Snapshot &Into) {
  ValueToValueMapTy ToCopy;
  Into.Copy = CloneModule(S.M, ToCopy);
  for (GlobalValue &G : S.M.global_values())
    Into.ToOriginal[ToCopy[&G]] = &G;
}

void Slicer::restore(Function &F, Snapshot &From) {
  const Function *Source = From.Copy->getFunction(F.getName());
  if (!Source || Source->isDeclaration() || !F.isDeclaration())
    return;
  for (auto [Old, New] : zip(Source->args(), F.args()))
    From.ToOriginal[&Old] = &New;
  SmallVector<ReturnInst *> Returns;
  CloneFunctionInto(&F, Source, From.ToOriginal,
                    CloneFunctionChangeType::ClonedModule, Returns);
  F.setLinkage(Source->getLinkage());
}

AdvisorPtr Slicer::cut(Script Answers, StringSet<> Rebuild, StringSet<> Emit,
                       StringSet<> Known) {
  this->Emit = std::move(Emit);
  this->Known = std::move(Known);
  std::vector<Function *> Pending;
  auto Fill = [&](Function &F) {
    if (!F.isDeclaration())
      return;
    bool Again = Rebuild.contains(F.getName());
    restore(F, Again ? Before : After);
    if (F.isDeclaration())
      return;
    Pending.push_back(&F);
    if (!Again)
      S.FAM.getResult<ShouldNotRunFunctionPassesAnalysis>(F);
  };
  for (Function &F : S.M)
    if (this->Emit.contains(F.getName()) ||
        Answers.inlined().contains(F.getName()))
      Fill(F);
  while (!Pending.empty()) {
    Function &User = *Pending.back();
    Pending.pop_back();
    forEachFunctionUsedBy(User, [&](Function &F) {
      if (!this->Known.contains(F.getName()))
        Fill(F);
    });
  }
  Following = std::move(Answers);
  return std::make_unique<ScriptAdvisor>(S.M, S.FAM);
}

void Slicer::seal() {
  for (Function &F : S.M)
    if (!F.isDeclaration() && F.hasExternalLinkage())
      F.setLinkage(GlobalValue::WeakODRLinkage);
}

void Slicer::trim() {
  S.FAM.clear();
  SetVector<Function *> Kept;
  for (Function &F : S.M)
    if (Emit.contains(F.getName()))
      Kept.insert(&F);
  for (size_t I = 0; I < Kept.size(); ++I)
    forEachFunctionUsedBy(*Kept[I], [&](Function &F) {
      if (!Known.contains(F.getName()))
        Kept.insert(&F);
    });
  for (Function &F : S.M) {
    if (!Kept.contains(&F)) {
      F.deleteBody();
    } else if (!F.isDeclaration() &&
               Triple(S.M.getTargetTriple()).supportsCOMDAT()) {
      F.setComdat(S.M.getOrInsertComdat(F.getName()));
    }
  }
}
