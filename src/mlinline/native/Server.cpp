//===- Server.cpp - Compiles one module many times ------------------------===//
//
// Loaded straight into `clang -cc1 ... -o -`, the core library stops the
// compile where inlining would start and forks once for each request. Each
// child is the real Clang finishing the real compile, so its object is the one
// that users get, and start-up, parsing and the early passes are paid once.
//
// Requests and replies are lines of JSON on the standard streams. rollout.py is
// the other end, and describes them.
//
//===----------------------------------------------------------------------===//

#include "Advisor.h"
#include "Atoms.h"
#include "Entry.h"
#include "Slice.h"

#include "llvm/IR/Mangler.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <cmath>
#include <fcntl.h>
#include <iostream>
#include <random>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;
using namespace mlinline;

namespace {

const ExitOnError Check("error: mlinline: ");

/// The functions of the greeting, whose positions stand for them.
std::vector<std::string> Names;
StringMap<int64_t> Numbers;

PassBuilder *Builder;
OptimizationLevel Level;
/// Never freed: each child would spend longer on that than on a small slice.
Slicer *Slices;

int64_t numberOf(const Function &F) {
  auto It = Numbers.find(F.getName());
  return It == Numbers.end() ? -1 : It->second;
}

StringRef nameOf(const json::Value &Number) {
  return Names[*Number.getAsInteger()];
}

StringSet<> namesIn(const json::Object &Request, StringRef Key) {
  StringSet<> Set;
  for (const json::Value &Number : *Request.getArray(Key))
    Set.insert(nameOf(Number));
  return Set;
}

Script scriptIn(const json::Object &Request) {
  Script S;
  for (const json::Value &Entry : *Request.getArray("script")) {
    const json::Array &Line = *Entry.getAsArray();
    S.add(nameOf(Line[0]), nameOf(Line[1]), *Line[2].getAsString());
  }
  return S;
}

int createFile(StringRef Path) {
  int FD = open(Path.str().c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (FD < 0)
    Check(createFileError(Path, errnoAsErrorCode()));
  return FD;
}

/// Answers from the request's script, then the policy, then the heuristic, and
/// logs each answer.
class ScriptedDecider : public Decider {
public:
  ScriptedDecider(const json::Object &Request, const Policy *P, const Module &M)
      : Log(createFile(*Request.getString("log")), /*shouldClose=*/true),
        Answers(scriptIn(Request)), P(P),
        Noise(Request.getNumber("noise").value_or(0)),
        Random(Request.getInteger("seed").value_or(0)) {
    if (P)
      Fallback.emplace(*P, M);
  }

  bool decide(const Question &Q) override {
    bool Inline = answer(Q);
    const int64_t Head[] = {numberOf(Q.Caller), numberOf(Q.Callee), Inline};
    Log.write(reinterpret_cast<const char *>(Head), sizeof(Head));
    Log.write(reinterpret_cast<const char *>(Q.Features.data()),
              Q.Features.size() * sizeof(int64_t));
    return Inline;
  }

private:
  bool answer(const Question &Q) {
    if (std::optional<bool> Scripted = Answers.next(Q.Caller, Q.Callee))
      return *Scripted;
    if (Noise) {
      double Chance = 1 / (1 + std::exp(-P->score(Q.Features) / Noise));
      return Random() < Chance * Random.max();
    }
    return Fallback ? Fallback->decide(Q) : Q.Heuristic();
  }

  raw_fd_ostream Log;
  Script Answers;
  const Policy *P;
  double
      Noise; ///< If set, decisions are sampled, with this score as one logit.
  std::mt19937 Random;
  std::optional<PolicyDecider> Fallback;
};

json::Value greeting(const Module &M) {
  json::Array Functions;
  for (const Function &F : M) {
    if (F.isDeclaration() || !F.hasName())
      continue;
    std::string Symbol;
    raw_string_ostream Stream(Symbol);
    Mangler().getNameWithPrefix(Stream, &F, /*CannotUsePrivateLabel=*/false);
    Numbers[F.getName()] = Names.size();
    Names.push_back(F.getName().str());
    Functions.push_back(
        json::Array{json::isUTF8(Symbol) ? Symbol : json::fixUTF8(Symbol),
                    fingerprint(F), F.isDiscardableIfUnused(),
                    F.hasAddressTaken(), F.getInstructionCount()});
  }
  return json::Object{{"features", json::Array(featureNames())},
                      {"functions", std::move(Functions)}};
}

json::Value decideRows(const Policy &P, StringRef Path) {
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

json::Value awaitCompile(pid_t Child, StringRef Object) {
  int Status = 0;
  while (waitpid(Child, &Status, 0) < 0 && errno == EINTR)
    ;
  if (WIFSIGNALED(Status))
    return json::Object{{"signal", WTERMSIG(Status)}};
  if (WEXITSTATUS(Status))
    return json::Object{{"exit", WEXITSTATUS(Status)}};
  return Object.empty() ? json::Object() : Check(describeAtoms(Object));
}

/// Returns only in the children.
AdvisorPtr serve(const Start &S) {
  static std::optional<Policy> Current;
  std::string CurrentPath;
  raw_fd_ostream Replies(dup(STDOUT_FILENO), /*shouldClose=*/true);
  auto Reply = [&](const json::Value &Value) {
    Replies << Value << '\n';
    Replies.flush();
  };

  Reply(greeting(S.M));
  for (std::string Line; std::getline(std::cin, Line);) {
    json::Value Parsed = Check(json::parse(Line));
    const json::Object &Request = *Parsed.getAsObject();
    std::optional<StringRef> Path = Request.getString("policy");
    if (Path && *Path != CurrentPath) {
      Current = Check(Policy::load(*Path));
      CurrentPath = *Path;
    }
    if (std::optional<StringRef> Rows = Request.getString("rows")) {
      Reply(decideRows(*Current, *Rows));
      continue;
    }
    if (Request.get("end"))
      break;
    StringRef Object = Request.getString("object").value_or("");
    pid_t Child = fork();
    if (Child < 0)
      Check(errorCodeToError(errnoAsErrorCode()));
    if (Child) {
      Reply(awaitCompile(Child, Object));
      continue;
    }
    alarm(*Request.getInteger("timeout_s"));
    if (Object.empty()) {
      // This child serves slices, and its parent answers the "end" of them.
      Slices = new Slicer(S, *Builder, Level, scriptIn(Request));
      alarm(0);
      Reply(json::Object{{"ready", true}});
      continue;
    }
    dup2(createFile(Object), STDOUT_FILENO);
    if (Slices)
      return Slices->cut(scriptIn(Request), namesIn(Request, "rebuild"),
                         namesIn(Request, "emit"), namesIn(Request, "known"));
    if (!Request.getString("log"))
      return heuristicAdvisor(S);
    return modelAdvisor(S, std::make_unique<ScriptedDecider>(
                               Request, Path ? &*Current : nullptr, S.M));
  }
  _exit(0);
}

/// LLVM numbers clashing names (.str.1, .str.2) from a counter that bitcode
/// does not keep. Winding it on to where the front end left it gives the
/// labels that later passes add the names that they get from source.
struct RestoreNameCounter : PassInfoMixin<RestoreNameCounter> {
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

struct TrimSlice : PassInfoMixin<TrimSlice> {
  PreservedAnalyses run(Module &, ModuleAnalysisManager &) {
    if (!Slices)
      return PreservedAnalyses::all();
    Slices->trim();
    return PreservedAnalyses::none();
  }
};

void registerServer(PassBuilder &PB) {
  Builder = &PB;
  PB.registerPipelineStartEPCallback(
      [](ModulePassManager &MPM, OptimizationLevel L) {
        Level = L;
        MPM.addPass(RestoreNameCounter());
      });
  PB.registerOptimizerEarlyEPCallback(
      [](ModulePassManager &MPM, auto...) { MPM.addPass(TrimSlice()); });
  registerAdvisor(PB, serve);
}

} // namespace

MLINLINE_EXPORT PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "mlinline-server", "1", registerServer};
}
