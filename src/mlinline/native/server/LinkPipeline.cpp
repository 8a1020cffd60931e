//===- LinkPipeline.cpp - Runs a linker's pipeline inside Clang -----------===//

#include "server/LinkPipeline.h"
#include "advisor/Versions.h"
#include "server/Requests.h"

#include "llvm/Passes/PassBuilder.h"

using namespace llvm;
using namespace mlinline;

namespace {

bool Running = false;

StringRef pipeline() { return getenv("MLINLINE_PIPELINE"); }

struct RunLinkPipeline : MLINLINE_PASS<RunLinkPipeline> {
  explicit RunLinkPipeline(PassBuilder &PB) : PB(PB) {}
  static bool isRequired() { return true; }

  PreservedAnalyses run(Module &M, ModuleAnalysisManager &MAM) {
    Running = true;
    ModulePassManager MPM;
    Check(PB.parsePassPipeline(MPM, pipeline()));
    MPM.run(M, MAM);
    Running = false;
    return PreservedAnalyses::none();
  }

  PassBuilder &PB;
};

} // namespace

bool mlinline::hasLinkPipeline() { return !pipeline().empty(); }

void mlinline::registerLinkPipeline(PassBuilder &PB) {
  PB.getPassInstrumentationCallbacks()->registerShouldRunOptionalPassCallback(
      [](auto &&...) { return Running; });
  PB.registerPipelineStartEPCallback(
      [&PB](ModulePassManager &MPM, OptimizationLevel) {
        if (!Running)
          MPM.addPass(RunLinkPipeline(PB));
      });
}
