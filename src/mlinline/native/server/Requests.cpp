//===- Requests.cpp - The fork server's end of the conversation -----------===//

#include "server/Requests.h"
#include "objects/Atoms.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/Mangler.h"
#include "llvm/IR/Module.h"

#include <fcntl.h>
#include <iostream>
#include <sys/wait.h>
#include <unistd.h>

using namespace llvm;
using namespace mlinline;

const ExitOnError mlinline::Check("error: mlinline: ");

namespace {

std::vector<std::string> Names;
StringMap<int64_t> Numbers;
OutlinedSequences Shared;

int64_t numberOf(const Function &F) {
  auto It = Numbers.find(F.getName());
  return It == Numbers.end() ? -1 : It->second;
}

json::Value awaitCompile(pid_t Child, StringRef Object) {
  int Status = 0;
  while (waitpid(Child, &Status, 0) < 0 && errno == EINTR)
    ;
  if (WIFSIGNALED(Status))
    return json::Object{{"signal", WTERMSIG(Status)}};
  if (WEXITSTATUS(Status))
    return json::Object{{"exit", WEXITSTATUS(Status)}};
  return Object.empty() ? json::Object() : Check(describeAtoms(Object, Shared));
}

} // namespace

void mlinline::greet(const Module &M) {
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
        json::Array{jsonText(Symbol), fingerprint(F), F.isDiscardableIfUnused(),
                    F.hasAddressTaken(), F.getInstructionCount()});
  }
  reply(json::Object{{"features", json::Array(featureNames())},
                     {"functions", std::move(Functions)}});
}

StringRef mlinline::nameOf(const json::Value &Number) {
  return Names[*Number.getAsInteger()];
}

json::Object mlinline::nextRequest() {
  std::string Line;
  if (!std::getline(std::cin, Line))
    _exit(0);
  json::Value Parsed = Check(json::parse(Line));
  if (Parsed.getAsObject()->getString("op") == "end")
    _exit(0);
  return std::move(*Parsed.getAsObject());
}

raw_ostream &mlinline::replies() {
  // A child's standard output becomes its object.
  static raw_fd_ostream Stream(dup(STDOUT_FILENO), /*shouldClose=*/false);
  return Stream;
}

void mlinline::reply(const json::Value &Value) {
  (replies() << Value << '\n').flush();
}

bool mlinline::forkCompile(const json::Object &Request) {
  StringRef Object = Request.getString("object").value_or("");
  pid_t Child = fork();
  if (Child < 0)
    Check(errorCodeToError(errnoAsErrorCode()));
  if (Child)
    reply(awaitCompile(Child, Object));
  else if (!Object.empty())
    dup2(createFile(Object), STDOUT_FILENO);
  return !Child;
}

void mlinline::assumeOutlined(const json::Array &Sequences) {
  for (const json::Value &Each : Sequences)
    Shared.add(fromHex(*Each.getAsString()));
}

int mlinline::createFile(StringRef Path) {
  int FD = open(Path.str().c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (FD < 0)
    Check(createFileError(Path, errnoAsErrorCode()));
  return FD;
}

void mlinline::writeDecision(raw_ostream &Out, const Question &Q,
                             int64_t Action) {
  const int64_t Head[] = {numberOf(Q.Caller), numberOf(Q.Callee), Action};
  Out.write(reinterpret_cast<const char *>(Head), sizeof(Head));
  Out.write(reinterpret_cast<const char *>(Q.Features.data()),
            Q.Features.size() * sizeof(int64_t));
}
