//===- Server.cpp - Compiles one module many times ------------------------===//
//
// Loaded straight into `clang -cc1 ... -o -`, this library stops the
// compile where inlining would start and forks once for each request. Each
// child is the real Clang finishing the real compile, so its object is the one
// that users get, and start-up, parsing and the early passes are paid once.
//
//===----------------------------------------------------------------------===//

#include "advisor/Pipeline.h"
#include "plugin/Entry.h"
#include "server/Deciders.h"
#include "server/LinkPipeline.h"

#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;
using namespace mlinline;

namespace {

PassBuilder *Builder;
OptimizationLevel Level;
/// Never freed: each child would spend longer on that than on a small slice.
Slicer *Slices;
/// The file that gets the optimised module's instruction count, if any.
std::string CountPath;

StringSet<> namesIn(const json::Object &Request, StringRef Key) {
  StringSet<> Set;
  for (const json::Value &Number : *Request.getArray(Key))
    Set.insert(nameOf(Number));
  return Set;
}

json::Value decideRows(const Network &P, StringRef Path) {
  auto File = Check(errorOrToExpected(MemoryBuffer::getFile(Path)));
  std::vector<int64_t> Row(featureNames().size());
  size_t RowBytes = Row.size() * sizeof(int64_t);
  std::string Actions;
  for (size_t At = 0; At + RowBytes <= File->getBufferSize(); At += RowBytes) {
    memcpy(Row.data(), File->getBufferStart() + At, RowBytes);
    Actions += P.decide(Row) ? '1' : '0';
  }
  return json::Object{{"actions", std::move(Actions)}};
}

/// Returns only in the children.
AdvisorPtr serve(const Start &S) {
  static std::optional<Network> Current;
  static bool Served = false;
  if (std::exchange(Served, true))
    return rulesAdvisor(S);
  std::string CurrentPath;
  greet(S.M);
  while (true) {
    json::Object Request = nextRequest();
    StringRef Op = Request.getString("op").value_or("");
    std::optional<StringRef> Path = Request.getString("policy");
    if (Path && *Path != CurrentPath) {
      Current = *Check(Policy::load(*Path)).at(place::Compile);
      CurrentPath = *Path;
    }
    if (Op == "decide") {
      reply(decideRows(*Current, *Request.getString("rows")));
      continue;
    }
    if (!forkCompile(Request))
      continue;
    CountPath = Request.getString("count").value_or("");
    if (Op == "baseline")
      return heuristicAdvisor(S);
    if (Op == "compile")
      return modelAdvisor(
          S, scriptedDecider(Request, Path ? &*Current : nullptr, S.M));
    if (Op == "episodes")
      return modelAdvisor(S, episodeDecider(Request));
    if (Op == "slice")
      return Slices->cut(scriptIn(Request), namesIn(Request, "rebuild"),
                         namesIn(Request, "emit"), namesIn(Request, "known"));
    if (Op != "slicing")
      Check(createStringError("unknown operation '" + Op + "'"));
    // This child serves slices, and its parent answers the "end" of them.
    assumeOutlined(*Request.getArray("outlined"));
    Slices = new Slicer(S, *Builder, Level, scriptIn(Request));
    reply(json::Object{{"ready", true}});
  }
}

/// LLVM numbers clashing names (.str.1, .str.2) from a counter that bitcode
/// does not keep. Winding it on to where the front end left it gives the
/// labels that later passes add the names that they get from source.
struct RestoreNameCounter : MLINLINE_PASS<RestoreNameCounter> {
  static unsigned suffixOf(const GlobalValue &G) {
    unsigned Suffix = 0;
    G.getName().rsplit('.').second.getAsInteger(10, Suffix);
    return Suffix < (1 << 20) ? Suffix : 0;
  }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    unsigned Last = 0;
    for (const GlobalValue &G : M.global_values())
      Last = std::max(Last, suffixOf(G));
    // The first takes the name. Each further one clashes, and counts.
    SmallVector<GlobalVariable *> Clashing;
    while (Last && Clashing.size() <= Last)
      Clashing.push_back(new GlobalVariable(
          M, Type::getInt8Ty(M.getContext()), /*isConstant=*/true,
          GlobalValue::ExternalLinkage, nullptr, "mlinline.clash"));
    for (GlobalVariable *G : Clashing)
      G->eraseFromParent();
    return PreservedAnalyses::all();
  }
};

struct TrimSlice : MLINLINE_PASS<TrimSlice> {
  PreservedAnalyses run(Module &, ModuleAnalysisManager &) {
    if (!Slices)
      return PreservedAnalyses::all();
    Slices->trim();
    return PreservedAnalyses::none();
  }
};

struct CountInstructions : MLINLINE_PASS<CountInstructions> {
  static bool isRequired() { return true; }
  PreservedAnalyses run(Module &M, ModuleAnalysisManager &) {
    if (!CountPath.empty())
      raw_fd_ostream(createFile(CountPath), /*shouldClose=*/true)
          << M.getInstructionCount();
    return PreservedAnalyses::all();
  }
};

void registerServer(PassBuilder &PB) {
  Builder = &PB;
  PB.registerPipelineStartEPCallback(
      [](ModulePassManager &MPM, OptimizationLevel L) {
        Level = L;
        if (!hasLinkPipeline())
          MPM.addPass(RestoreNameCounter());
      });
  PB.registerOptimizerEarlyEPCallback(
      [](ModulePassManager &MPM, auto...) { MPM.addPass(TrimSlice()); });
  if (hasLinkPipeline())
    registerLinkPipeline(PB);
  PB.getPassInstrumentationCallbacks()->registerAfterPassCallback(
      [](StringRef Pass, auto &&...) {
        if (!Slices || Pass != "ModuleInlinerWrapperPass")
          return;
        Slices->seal();
        // Full LTO's pipeline has no extension point after its inliner.
        if (Slices->isOfFullLink())
          Slices->trim();
      });
  PB.registerOptimizerLastEPCallback([](ModulePassManager &MPM, auto...) {
    MPM.addPass(CountInstructions());
  });
  static const Plan Steps = parsePlan(getenv("MLINLINE_PLAN")).value();
  registerPlan(PB, Steps, serve);
}

} // namespace

MLINLINE_EXPORT PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "mlinline-server", "1", registerServer};
}
