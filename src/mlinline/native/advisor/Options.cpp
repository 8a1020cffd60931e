//===- Options.cpp - Reads and sets LLVM's own options --------------------===//

#include "advisor/Options.h"
#include "advisor/Versions.h"

#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/ValueHandle.h"
#include "llvm/Support/CommandLine.h"

#include <condition_variable>
#include <mutex>

using namespace llvm;
using namespace mlinline;

namespace {

struct InForce {
  std::mutex Lock;
  std::condition_variable Freed;
  std::vector<std::string> Texts;
  std::vector<cl::Option *> Ours; // Those that the user has not set.
  unsigned Modules = 0;           // ThinLTO's that depend on them.

  void resetIfUnused() {
    if (Modules)
      return;
    Texts.clear();
    for (cl::Option *Each : std::exchange(Ours, {}))
      Each->reset();
    Freed.notify_all();
  }
};

InForce &inForce() {
  static auto *Only = new InForce; // A module may outlive static objects.
  return *Only;
}

/// Counts a module for as long as its context lives. A ThinLTO backend has a
/// context of its own, which ends once its code is generated.
class ModuleInForce final : CallbackVH {
public:
  explicit ModuleInForce(Module &M)
      : CallbackVH(ConstantInt::getTrue(M.getContext())) {
    ++inForce().Modules;
  }

private:
  void deleted() override {
    std::lock_guard<std::mutex> Held(inForce().Lock);
    --inForce().Modules;
    inForce().resetIfUnused();
    delete this;
  }
};

Error outOfReach(StringRef Name) {
  return createStringError(
      "cannot use the option -" + Name +
      " of LLVM " LLVM_VERSION_STRING
      ". Use an LLVM that this mlinline supports, or a newer mlinline");
}

cl::Option *optionNamed(StringRef Name) {
  return cl::getRegisteredOptions().lookup(Name);
}

/// Returns the option, unless it was set already.
Expected<cl::Option *> setOption(StringRef Name, StringRef Value) {
  cl::Option *Found = optionNamed(Name);
  if (!Found)
    return outOfReach(Name);
  if (Found->getNumOccurrences())
    return nullptr;
  if (Found->addOccurrence(0, Name, Value))
    return outOfReach(Name);
  return Found;
}

} // namespace

Expected<Switch> mlinline::readSwitch() {
  using ModeOption = cl::opt<InliningAdvisorMode>;
  auto *Mode = static_cast<ModeOption *>(optionNamed("enable-ml-inliner"));
  if (!Mode || *Mode == InliningAdvisorMode::Development)
    return Switch::Other;
  bool IsOn = *Mode == InliningAdvisorMode::Release;
  for (StringRef Name :
       {"inliner-interactive-channel-base", "cgscc-inline-replay"}) {
    cl::Option *Rival = optionNamed(Name);
    if (!Rival && IsOn)
      return outOfReach(Name);
    if (!Rival || Rival->getNumOccurrences())
      return Switch::Other;
  }
  return IsOn ? Switch::On : Switch::Off;
}

Error mlinline::raiseGrowthLimit() {
  // LLVM stops asking a model, and inlines nothing more, once it thinks that
  // the module has doubled. It does not see inline functions vanish, so
  // templates get there while they shrink. features.py has the same figure.
  std::lock_guard<std::mutex> Held(inForce().Lock);
  return setOption("ml-advisor-size-increase-threshold", "20").takeError();
}

bool mlinline::isGivenByUser(StringRef Name) {
  std::lock_guard<std::mutex> Held(inForce().Lock);
  cl::Option *Found = optionNamed(Name);
  return Found && Found->getNumOccurrences() &&
         !is_contained(inForce().Ours, Found);
}

Error mlinline::setOptions(std::vector<std::string> Options, Module &M,
                           bool IsOneOfMany) {
  InForce &Now = inForce();
  std::unique_lock<std::mutex> Held(Now.Lock);
  Now.Freed.wait(Held, [&] { return !Now.Modules || Now.Texts == Options; });
  Now.resetIfUnused();
  if (IsOneOfMany)
    new ModuleInForce(M);
  Now.Texts = std::move(Options);
  for (StringRef Text : Now.Texts) {
    auto [Name, Value] = Text.ltrim('-').split('=');
    if (!MLINLINE_HAS_EXT_TSP_FOR_SIZE && Name.contains("ext-tsp"))
      continue;
    Expected<cl::Option *> Set =
        setOption(Name == "enable-pre" ? MLINLINE_ENABLE_PRE : Name, Value);
    if (!Set)
      return Set.takeError();
    if (*Set)
      Now.Ours.push_back(*Set);
  }
  return Error::success();
}

void mlinline::takeBackOptions() {
  std::lock_guard<std::mutex> Held(inForce().Lock);
  inForce().resetIfUnused();
}
