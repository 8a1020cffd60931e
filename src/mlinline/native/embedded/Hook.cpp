//===- Hook.cpp - Gives Clang and lld the plugin's advisor, built in ------===//
//
// LLVM's own place for a model knows no rules, and full LTO does not ask it. So
// the linker's --wrap sends each call of PassBuilder::registerModuleAnalyses
// here, where the advisor is registered just as a plugin would have done it.
//
//===----------------------------------------------------------------------===//

#include "advisor/Follow.h"
#include "embedded/Embedded.h"

#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"

using namespace llvm;
using namespace mlinline;

namespace {

/// Reads LLVM's options, and if they ask for the model, sets its growth limit.
bool switchOn() {
  auto &Options = cl::getRegisteredOptions();
  auto &Mode = *static_cast<cl::opt<InliningAdvisorMode> *>(
      Options.lookup("enable-ml-inliner"));
  // With a channel, the same option hands the decisions to another process.
  if (Mode != InliningAdvisorMode::Release ||
      Options.lookup("inliner-interactive-channel-base")->getNumOccurrences())
    return false;
  cl::Option &Limit = *Options.lookup("ml-advisor-size-increase-threshold");
  if (!Limit.getNumOccurrences())
    Limit.addOccurrence(0, Limit.ArgStr, Inside.GrowthLimit);
  return true;
}

} // namespace

// aot/hosts.py defines WRAPPED as the method's symbol.
void original(PassBuilder &, ModuleAnalysisManager &) asm("__real_" WRAPPED);
void hook(PassBuilder &, ModuleAnalysisManager &) asm("__wrap_" WRAPPED);

void hook(PassBuilder &PB, ModuleAnalysisManager &MAM) {
  static const bool On = switchOn();
  if (On) {
    static const Policy P =
        ExitOnError("error: mlinline: ")(Policy::parse(Inside.PolicyFile));
    follow(PB, P, Inside.Compiled);
  }
  original(PB, MAM);
}
