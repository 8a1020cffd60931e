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

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/Mangler.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"

#include <fcntl.h>
#include <iostream>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;
using namespace mlinline;

namespace {

const ExitOnError Check("error: mlinline: ");

/// The position of each function in the greeting.
StringMap<int64_t> Numbers;

int64_t numberOf(const Function &F) {
  auto It = Numbers.find(F.getName());
  return It == Numbers.end() ? -1 : It->second;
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
        LogHeuristic(*Request.getBoolean("heuristic")) {
    if (P)
      Fallback.emplace(*P, M);
    for (const json::Value &Entry : *Request.getArray("script")) {
      const json::Array &Line = *Entry.getAsArray();
      Script[{*Line[0].getAsInteger(), *Line[1].getAsInteger()}] = {
          Line[2].getAsString()->str(), 0};
    }
  }

  bool decide(const Question &Q) override {
    int64_t Caller = numberOf(Q.Caller), Callee = numberOf(Q.Callee);
    bool Heuristic = (LogHeuristic || !Fallback) && Q.Heuristic();
    bool Inline;
    if (auto It = Script.find({Caller, Callee}); It != Script.end()) {
      auto &[Actions, Asked] = It->second;
      Inline = Actions[std::min(Asked++, Actions.size() - 1)] == '1';
    } else {
      Inline = Fallback ? Fallback->decide(Q) : Heuristic;
    }
    const int64_t Head[] = {Caller, Callee, Inline, Heuristic};
    Log.write(reinterpret_cast<const char *>(Head), sizeof(Head));
    Log.write(reinterpret_cast<const char *>(Q.Features.data()),
              Q.Features.size() * sizeof(int64_t));
    return Inline;
  }

private:
  raw_fd_ostream Log;
  bool LogHeuristic;
  std::optional<PolicyDecider> Fallback;
  DenseMap<std::pair<int64_t, int64_t>, std::pair<std::string, size_t>> Script;
};

json::Value greeting(const Module &M) {
  json::Array Functions;
  for (const Function &F : M) {
    if (F.isDeclaration())
      continue;
    std::string Symbol;
    raw_string_ostream Stream(Symbol);
    Mangler().getNameWithPrefix(Stream, &F, /*CannotUsePrivateLabel=*/false);
    Numbers[F.getName()] = Functions.size();
    Functions.push_back(json::Array{
        json::isUTF8(Symbol) ? Symbol : json::fixUTF8(Symbol), fingerprint(F),
        F.isDiscardableIfUnused(), F.getInstructionCount()});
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
  return Check(describeAtoms(Object));
}

/// Returns only in the children.
std::unique_ptr<Decider> serve(Module &M) {
  static std::optional<Policy> Current;
  std::string CurrentPath;
  raw_fd_ostream Replies(dup(STDOUT_FILENO), /*shouldClose=*/true);
  auto Reply = [&](const json::Value &Value) {
    Replies << Value << '\n';
    Replies.flush();
  };

  Reply(greeting(M));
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
    StringRef Object = *Request.getString("object");
    pid_t Child = fork();
    if (Child < 0)
      Check(errorCodeToError(errnoAsErrorCode()));
    if (Child) {
      Reply(awaitCompile(Child, Object));
      continue;
    }
    alarm(*Request.getInteger("timeout_s"));
    dup2(createFile(Object), STDOUT_FILENO);
    if (!Request.getString("log"))
      return nullptr;
    return std::make_unique<ScriptedDecider>(Request,
                                             Path ? &*Current : nullptr, M);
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

void registerServer(PassBuilder &PB) {
  PB.registerPipelineStartEPCallback(
      [](ModulePassManager &MPM, OptimizationLevel) {
        MPM.addPass(RestoreNameCounter());
      });
  registerAdvisor(PB, serve);
}

} // namespace

MLINLINE_EXPORT PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "mlinline-server", "1", registerServer};
}
