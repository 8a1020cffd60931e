//===- Follow.cpp - Makes a compile or a link follow a policy -------------===//

#include "advisor/Follow.h"
#include "advisor/Options.h"
#include "advisor/Pipeline.h"
#include "advisor/Scope.h"

#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"
#include "llvm/TargetParser/Triple.h"

#include <cstdlib>
#include <mutex>

using namespace llvm;
using namespace mlinline;

namespace {

using CompiledModel = decltype(MLInlineModel::Decide);

/// Appends "<policy digest> <decisions>" to the file $MLINLINE_AUDIT, which is
/// how `mlinline evaluate` knows that the policy did the work. A line
/// "site <key>" follows for each tuned call site that the code still has.
class AuditedDecider : public PolicyDecider {
public:
  AuditedDecider(const Network &Weights, const Module &M, StringRef Digest,
                 CompiledModel Compiled)
      : PolicyDecider(Weights, M), Digest(Digest), Compiled(Compiled) {}

  bool decide(const Question &Q) override {
    ++Decisions;
    return Compiled ? Compiled(Q.Features.data()) : PolicyDecider::decide(Q);
  }

  ~AuditedDecider() override {
    const char *Path = getenv("MLINLINE_AUDIT");
    if (!Path)
      return;
    std::error_code EC;
    raw_fd_ostream Audit(Path, EC, sys::fs::OF_Append);
    std::string Lines = (Digest + " " + Twine(Decisions) + "\n").str();
    for (const auto &[Key, Times] : askedSites())
      Lines += "site " + std::to_string(Key) + "\n";
    if (!EC) {
      Audit.SetUnbuffered(); // One write, since other compiles append too.
      Audit << Lines;
    }
  }

private:
  StringRef Digest;
  CompiledModel Compiled;
  uint64_t Decisions = 0;
};

/// Says once that the policy was not made for this kind of build. It is a plain
/// line, since a warning would fail a build that has -Werror.
void noteOtherBuild(const Start &S, const Plan &Steps, bool AwaitsSwitch) {
  const char *Why = nullptr;
  if (S.link() == Link::Thin && !Steps.has(place::ThinLink) &&
      !Steps.has(place::Compile))
    Why = "ThinLTO. It decides nothing";
  // Whoever passes the switch has not chosen the toolchain's policy. And
  // wasm-ld loads no plugin, so there only the compiles can have one.
  else if (S.IC.LTOPhase == ThinOrFullLTOPhase::FullLTOPreLink &&
           !Steps.has(place::FullLink) && !AwaitsSwitch &&
           !Triple(S.M.getTargetTriple()).isWasm())
    Why = "full LTO. It may make the program larger";
  static std::once_flag Once;
  if (Why)
    std::call_once(Once, [Why] {
      errs() << "mlinline: note: this policy has no network for " << Why
             << ": train one on this build, or use the shipped one.\n";
    });
}

/// Adds to the compiler's name, which a program keeps in a section that is not
/// loaded. marks.py reads it there.
void mark(Module &M, StringRef Place, StringRef Digest) {
  NamedMDNode *Names = M.getNamedMetadata("llvm.ident");
  std::string Mark = (" mlinline:" + Place + ":" + Digest.take_front(16)).str();
  for (unsigned I = 0; Names && I < Names->getNumOperands(); ++I) {
    StringRef Old =
        cast<MDString>(Names->getOperand(I)->getOperand(0))->getString();
    MDString *New = MDString::get(M.getContext(), Old.str() + Mark);
    if (!Old.contains(Mark))
      Names->setOperand(I, MDNode::get(M.getContext(), New));
  }
}

AdvisorPtr advise(const Start &S, const Policy &P, const MLInlineModel &Model) {
  bool AtLink = S.link() != Link::None;
  bool BeforeLink = S.IC.LTOPhase == ThinOrFullLTOPhase::ThinLTOPreLink ||
                    S.IC.LTOPhase == ThinOrFullLTOPhase::FullLTOPreLink;
  const Network *Weights = P.at(S.Place);
  StringRef Digest = Model.Decide ? StringRef(Model.Digest) : P.Digest;
  // A file of data alone has followed the policy as far as it can.
  bool IsForSize =
      AtLink ? all_of(S.M, std::mem_fn(&Function::isDeclarationForLinker))
             : S.Params.DefaultThreshold <= InlineConstants::OptSizeThreshold;
  if ((!S.Unfit || (S.Unfit == Rule::Speed && IsForSize)) && !withoutRules()) {
    bool LinkMustFollow = BeforeLink && S.Place != StringRef(place::Compile);
    if (Weights || LinkMustFollow)
      mark(S.M, S.Place, Digest);
    if (BeforeLink)
      markForLink(S.M, Digest);
  }
  if (!S.Unfit)
    noteOtherBuild(S, P.Steps, Model.AwaitsSwitch);
  if (S.Unfit || !Weights)
    return heuristicAdvisor(S);
  CompiledModel Compiled =
      Weights == P.at(place::Slot) ? Model.Decide : nullptr;
  return modelAdvisor(
      S, std::make_unique<AuditedDecider>(*Weights, S.M, Digest, Compiled));
}

/// Fails the compile or the link, with a diagnostic of the tool's own.
void stop(PassBuilder &PB, std::string Fault, Asking Asked = Asking::Always) {
  static const Plan None;
  auto Fail = [Fault](const Start &S) {
    S.M.getContext().emitError("mlinline: " + Fault);
    return heuristicAdvisor(S);
  };
  registerPlan(PB, None, Fail, Asked);
}

struct Loaded {
  explicit Loaded(const MLInlineModel &Model) : Model(Model) {
    const char *Text = static_cast<const char *>(Model.Policy);
    Expected<Policy> Read =
        Model.Bytes ? Policy::parse({Text, Model.Bytes}) : Policy::load(Text);
    if (Error E = std::move(Read).moveInto(P))
      Fault = toString(std::move(E));
  }

  void join(PassBuilder &PB) const {
    Asking Asked = Asking::Always;
    if (Model.AwaitsSwitch) {
      Expected<Switch> Given = readSwitch();
      if (!Given)
        return stop(PB, toString(Given.takeError()));
      // No tool that optimises a user's code lacks the callbacks.
      if (*Given == Switch::Other || !PB.getPassInstrumentationCallbacks())
        return;
      Asked = *Given == Switch::On ? Asking::BySwitch : Asking::ByMarks;
    }
    if (!P)
      return stop(PB, Fault, Asked);
    auto Factory = [this](const Start &S) { return advise(S, *P, Model); };
    registerPlan(PB, P->Steps, Factory, Asked);
  }

  MLInlineModel Model;
  std::optional<Policy> P;
  std::string Fault;
};

} // namespace

PassPluginLibraryInfo mlinline::follow(const MLInlineModel &Model) {
  static const Loaded Only(Model);
  return {LLVM_PLUGIN_API_VERSION, "mlinline", "1",
          [](PassBuilder &PB) { Only.join(PB); }};
}
