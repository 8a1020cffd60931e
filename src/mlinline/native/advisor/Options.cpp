//===- Options.cpp - Reads and sets LLVM's own options --------------------===//

#include "advisor/Options.h"
#include "advisor/Scope.h"
#include "advisor/Versions.h"

#include "llvm/Analysis/InlineAdvisor.h"
#include "llvm/Support/CommandLine.h"

#include <mutex>

using namespace llvm;
using namespace mlinline;

namespace {

std::mutex &optionsLock() {
  static std::mutex Lock;
  return Lock;
}

std::vector<cl::Option *> &optionsOfPlan() {
  static std::vector<cl::Option *> Ours;
  return Ours;
}

Error outOfReach(StringRef Name) {
  return createStringError(
      "cannot use the option -" + Name +
      " of LLVM " LLVM_VERSION_STRING
      ". Use an LLVM that this mlinline supports, or a newer mlinline");
}

Expected<cl::Option &> optionNamed(StringRef Name) {
  if (cl::Option *Found = cl::getRegisteredOptions().lookup(Name))
    return *Found;
  return outOfReach(Name);
}

/// Returns the option, unless it was set already.
Expected<cl::Option *> setOption(StringRef Name, StringRef Value) {
  Expected<cl::Option &> Found = optionNamed(Name);
  if (!Found)
    return Found.takeError();
  if (Found->getNumOccurrences())
    return nullptr;
  if (Found->addOccurrence(0, Name, Value))
    return outOfReach(Name);
  return &*Found;
}

} // namespace

Expected<Switch> mlinline::readSwitch() {
  for (StringRef Name :
       {"inliner-interactive-channel-base", "cgscc-inline-replay"}) {
    Expected<cl::Option &> Rival = optionNamed(Name);
    if (!Rival)
      return Rival.takeError();
    if (Rival->getNumOccurrences())
      return Switch::Other;
  }
  Expected<cl::Option &> Found = optionNamed("enable-ml-inliner");
  if (!Found)
    return Found.takeError();
  InliningAdvisorMode Mode =
      static_cast<cl::opt<InliningAdvisorMode> &>(*Found);
  return Mode == InliningAdvisorMode::Release   ? Switch::On
         : Mode == InliningAdvisorMode::Default ? Switch::Off
                                                : Switch::Other;
}

Error mlinline::raiseGrowthLimit() {
  // LLVM stops asking a model, and inlines nothing more, once it thinks that
  // the module has doubled. It does not see inline functions vanish, so
  // templates get there while they shrink. features.py has the same figure.
  std::lock_guard<std::mutex> Held(optionsLock());
  return setOption("ml-advisor-size-increase-threshold", "20").takeError();
}

Error mlinline::setOptions(ArrayRef<Plan::Option> Options, const Module &M) {
  std::lock_guard<std::mutex> Held(optionsLock());
  for (const Plan::Option &Each : Options) {
    auto [Name, Value] = StringRef(Each.Text).ltrim('-').split('=');
    if (Name == MLINLINE_LATER_OPTION || !isForAnyOf(M, Each.Architectures))
      continue;
    Expected<cl::Option *> Set =
        setOption(Name == "enable-pre" ? MLINLINE_ENABLE_PRE : Name, Value);
    if (!Set)
      return Set.takeError();
    if (*Set)
      optionsOfPlan().push_back(*Set);
  }
  return Error::success();
}

void mlinline::takeBackOptions() {
  std::lock_guard<std::mutex> Held(optionsLock());
  for (cl::Option *Each : std::exchange(optionsOfPlan(), {}))
    Each->reset();
}
