//===- Follow.cpp - Makes a user's compile follow a policy ----------------===//

#include "advisor/Advisor.h"
#include "advisor/Entry.h"

#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/TargetParser/Triple.h"

#include <cstdlib>
#include <mutex>

using namespace llvm;
using namespace mlinline;

namespace {

std::optional<Policy> Loaded;
std::string LoadError;

/// Appends "<policy digest> <decisions>" to the file $MLINLINE_AUDIT, which is
/// how `mlinline evaluate` knows that the policy did the work. A line
/// "site <key>" follows for each tuned call site that the code still has.
class AuditedDecider : public PolicyDecider {
public:
  using PolicyDecider::PolicyDecider;

  bool decide(const Question &Q) override {
    ++Decisions;
    return PolicyDecider::decide(Q);
  }

  ~AuditedDecider() override {
    const char *Path = getenv("MLINLINE_AUDIT");
    if (!Path)
      return;
    std::error_code EC;
    raw_fd_ostream Audit(Path, EC, sys::fs::OF_Append);
    std::string Lines =
        (Loaded->digest() + " " + Twine(Decisions) + "\n").str();
    for (const auto &[Key, Times] : askedSites())
      Lines += "site " + std::to_string(Key) + "\n";
    if (!EC) {
      Audit.SetUnbuffered(); // One write, since other compiles append too.
      Audit << Lines;
    }
  }

private:
  uint64_t Decisions = 0;
};

/// A plain line, since a warning would fail a build that has -Werror.
void noteOtherStage(const Start &S) {
  bool BeforeFull = S.IC.LTOPhase == ThinOrFullLTOPhase::FullLTOPreLink;
  bool BeforeThin = S.IC.LTOPhase == ThinOrFullLTOPhase::ThinLTOPreLink;
  Link Here = BeforeFull ? Link::Full : BeforeThin ? Link::Thin : S.link();
  Link Own = Loaded->link();
  // A ThinLTO policy of format 1 cannot be told from one for the compile.
  if (Here == Own || (Here == Link::Thin && Own == Link::None))
    return;
  // wasm-ld loads no plugin, so the compile is the only stage there is.
  if (Triple(S.M.getTargetTriple()).isWasm())
    return;
  static const char *const Names[] = {"a build without LTO", "ThinLTO",
                                      "full LTO"};
  static std::once_flag Once;
  std::call_once(Once, [&] {
    errs() << "mlinline: note: this policy was made for "
           << Names[std::min(unsigned(Own), 2u)] << ", and this is "
           << Names[unsigned(Here)]
           << ". It may make the program larger: see `mlinline flags --lto`.\n";
  });
}

AdvisorPtr follow(const Start &S) {
  if (Loaded && Loaded->replacesPipeline() && S.link() == Link::Full)
    if (AdvisorPtr Later = enterReplacedPipeline(S))
      return Later;
  if (Loaded) {
    noteOtherStage(S);
    return modelAdvisor(S, std::make_unique<AuditedDecider>(*Loaded, S.M));
  }
  S.M.getContext().emitError("mlinline: " + LoadError);
  return heuristicAdvisor(S);
}

} // namespace

PassPluginLibraryInfo mlinlineFollow(const char *Path) {
  static std::once_flag Once;
  std::call_once(Once, [Path] {
    if (Error E = Policy::load(Path).moveInto(Loaded))
      LoadError = toString(std::move(E));
  });
  return {LLVM_PLUGIN_API_VERSION, "mlinline", "1",
          [](PassBuilder &PB) { registerAdvisor(PB, follow); }};
}
