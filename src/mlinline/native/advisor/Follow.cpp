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
  AuditedDecider(const Policy &Network, const Module &M, StringRef Digest,
                 CompiledModel Compiled)
      : PolicyDecider(Network, M), Digest(Digest), Compiled(Compiled) {}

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

/// The kind of LTO that the module is in, or is compiled for.
Link ltoOf(const Start &S) {
  bool BeforeFull = S.IC.LTOPhase == ThinOrFullLTOPhase::FullLTOPreLink;
  bool BeforeThin = S.IC.LTOPhase == ThinOrFullLTOPhase::ThinLTOPreLink;
  return BeforeFull ? Link::Full : BeforeThin ? Link::Thin : S.link();
}

/// A plain line, since a warning would fail a build that has -Werror.
void noteOtherLto(const Start &S, Link Own) {
  Link Here = ltoOf(S);
  // A policy for the compile gains under ThinLTO too.
  if (Here == Own || (Here == Link::Thin && Own == Link::None))
    return;
  // wasm-ld loads no plugin, so only the compiles can have a policy.
  if (Triple(S.M.getTargetTriple()).isWasm())
    return;
  static const char *const Names[] = {"a build without LTO", "ThinLTO",
                                      "full LTO"};
  static std::once_flag Once;
  std::call_once(Once, [&] {
    errs() << "mlinline: note: this policy was made for "
           << Names[unsigned(Own)] << ", and this is " << Names[unsigned(Here)]
           << (Here == Link::Thin ? ". It decides nothing"
                                  : ". It may make the program larger")
           << ": see `mlinline flags --lto`.\n";
  });
}

/// Adds to the compiler's name, which a program keeps in a section that is not
/// loaded. marks.py reads it there.
void mark(Module &M, StringRef Step, StringRef Digest) {
  NamedMDNode *Names = M.getNamedMetadata("llvm.ident");
  std::string Mark = (" mlinline:" + Step + ":" + Digest.take_front(16)).str();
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
  const Policy *Network = P.network(S.Decides);
  StringRef Digest = Model.Decide ? StringRef(Model.Digest) : P.digest();
  // A file of data alone has followed the policy as far as it can.
  bool IsForSize =
      AtLink ? all_of(S.M, std::mem_fn(&Function::isDeclarationForLinker))
             : S.Params.DefaultThreshold <= InlineConstants::OptSizeThreshold;
  if ((!S.Unfit || (S.Unfit == Rule::Speed && IsForSize)) && !withoutRules()) {
    if (Network)
      mark(S.M, AtLink ? "link" : "compile", Digest);
    if (!AtLink && ltoOf(S) != Link::None)
      markForLink(S.M, Digest);
  }
  // Whoever passes the switch has not chosen the toolchain's model, and is told
  // only if that does nothing.
  bool IsIdle = S.link() == Link::Thin && P.plan().Lto == Link::Full;
  if (!S.Unfit && (IsIdle || (Network && !Model.AwaitsSwitch)))
    noteOtherLto(S, P.plan().Lto);
  if (S.Unfit || !Network)
    return heuristicAdvisor(S);
  return modelAdvisor(
      S, std::make_unique<AuditedDecider>(
             *Network, S.M, Digest, Network == &P ? Model.Decide : nullptr));
}

/// Fails the compile or the link, with a diagnostic of the tool's own.
void stop(PassBuilder &PB, std::string Fault) {
  static const Plan None;
  registerPlan(PB, None, [Fault](const Start &S) {
    S.M.getContext().emitError("mlinline: " + Fault);
    return heuristicAdvisor(S);
  });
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
      return stop(PB, Fault);
    auto Factory = [this](const Start &S) { return advise(S, *P, Model); };
    registerPlan(PB, P->plan(), Factory, Asked);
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
