//===- Hook.cpp - Gives Clang and lld the plugin's advisor, built in ------===//
//
// LLVM's own place for a model knows no rules, and full LTO does not ask it. So
// the linker's --wrap sends each call of PassBuilder::registerModuleAnalyses
// here, where the advisor is registered just as a plugin would have done it.
//
//===----------------------------------------------------------------------===//

#include "advisor/Advisor.h"
#include "embedded/Embedded.h"

#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"

using namespace llvm;
using namespace mlinline;

namespace {

class CompiledDecider : public Decider {
public:
  bool decide(const Question &Q) override {
    return Inside.Compiled(Q.Features.data());
  }
};

Policy parse(StringRef File) {
  return ExitOnError("error: mlinline: ")(Policy::parse(File));
}

AdvisorPtr advise(const Start &S) {
  Link Here = S.link();
  if (Here == Link::Full && Inside.ReplacesPipeline)
    if (AdvisorPtr Later = enterReplacedPipeline(S))
      return Later;
  bool Decides = Here == Link::None ? Inside.InCompiles : Here == Inside.Where;
  if (Decides && Inside.Compiled)
    return modelAdvisor(S, std::make_unique<CompiledDecider>());
  if (Decides) {
    static const Policy P = parse(Inside.PolicyFile);
    return modelAdvisor(S, std::make_unique<PolicyDecider>(P, S.M));
  }
  if (Here == Link::None && !Inside.CompilePolicyFile.empty()) {
    static const Policy P = parse(Inside.CompilePolicyFile);
    return modelAdvisor(S, std::make_unique<PolicyDecider>(P, S.M));
  }
  return heuristicAdvisor(S);
}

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
  if (On)
    registerAdvisor(PB, advise);
  original(PB, MAM);
}
