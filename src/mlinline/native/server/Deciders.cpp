//===- Deciders.cpp - Who answers in the fork server's children -----------===//

#include "server/Deciders.h"
#include "objects/Atoms.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstrTypes.h"

#include <cmath>
#include <random>
#include <unistd.h>

using namespace llvm;
using namespace mlinline;

Script mlinline::scriptIn(const json::Object &Request) {
  Script S;
  for (const json::Value &Entry : *Request.getArray("script")) {
    const json::Array &Line = *Entry.getAsArray();
    S.add(nameOf(Line[0]), nameOf(Line[1]), *Line[2].getAsString());
  }
  return S;
}

namespace {

/// Added to a logged action that was not the policy's to take.
constexpr int64_t Fixed = 2;

class ScriptedDecider : public Decider {
public:
  ScriptedDecider(const json::Object &Request, const Network *P,
                  const Module &M)
      : Log(createFile(*Request.getString("log")), /*shouldClose=*/true),
        Answers(scriptIn(Request)), P(P),
        Noise(Request.getNumber("noise").value_or(0)),
        Random(Request.getInteger("seed").value_or(0)),
        MakesObject(Request.get("object")) {
    if (P)
      Fallback.emplace(*P, M);
    if (std::optional<StringRef> Path = Request.getString("notes"))
      Notes.emplace(createFile(*Path), /*shouldClose=*/true);
  }

  /// LLVM drops its advisor when the inliner is done.
  ~ScriptedDecider() override {
    if (MakesObject)
      return;
    Log.close();
    _exit(0);
  }

  bool decide(const Question &Q) override {
    bool Inline = answer(Q);
    writeDecision(Log, Q, Inline);
    if (Notes)
      note(Q, "", Inline);
    return Inline;
  }

  void witness(const Question &Q, Ruling R) override {
    // A script has an answer for every call, since slices know no rules.
    Answers.next(Q.Caller, Q.Callee);
    writeDecision(Log, Q, Fixed + R.Inline);
    if (Notes)
      note(Q, ruleName(R.Why), Q.Asked && P->decide(Q.Features));
  }

private:
  bool answer(const Question &Q) {
    if (std::optional<bool> Scripted = Answers.next(Q.Caller, Q.Callee))
      return *Scripted;
    if (Noise) {
      double Chance = 1 / (1 + std::exp(-P->score(Q.Features) / Noise));
      return Random() < Chance * Random.max();
    }
    return Fallback ? Fallback->decide(Q) : Q.Heuristic;
  }

  void note(const Question &Q, StringRef Rule, bool OwnAnswer) {
    std::string Place;
    if (const DILocation *At = Q.Call.getDebugLoc())
      Place = (At->getFilename() + ":" + Twine(At->getLine()) + ":" +
               Twine(At->getColumn()))
                  .str();
    *Notes << json::Value(
                  json::Array{Q.Heuristic, jsonText(Place), Rule, OwnAnswer})
           << '\n';
  }

  raw_fd_ostream Log;
  std::optional<raw_fd_ostream> Notes;
  Script Answers;
  const Network *P;
  /// If set, decisions are sampled, with this score as one logit.
  double Noise;
  std::mt19937 Random;
  bool MakesObject;
  std::optional<PolicyDecider> Fallback;
};

/// A question is 'Q', the module's instruction count, and a decision with the
/// heuristic's action. The answer is '0' or '1'; anything else ends the child.
class EpisodeDecider : public Decider {
public:
  explicit EpisodeDecider(const json::Object &Request)
      : Counting(Request.getBoolean("counting").value_or(false)) {}

  bool decide(const Question &Q) override {
    int64_t Count = Counting ? Q.Caller.getParent()->getInstructionCount() : 0;
    if (!std::exchange(Forked, true)) {
      reply(json::Object{{"ready", true}});
      while (!forkCompile(nextRequest()))
        ;
    }
    replies() << 'Q';
    replies().write(reinterpret_cast<const char *>(&Count), sizeof(Count));
    writeDecision(replies(), Q, Q.Heuristic);
    replies().flush();
    char Answer = 0;
    if (read(STDIN_FILENO, &Answer, 1) != 1 || (Answer != '0' && Answer != '1'))
      _exit(1);
    return Answer == '1';
  }

private:
  bool Counting, Forked = false;
};

} // namespace

std::unique_ptr<Decider> mlinline::scriptedDecider(const json::Object &Request,
                                                   const Network *P,
                                                   const Module &M) {
  return std::make_unique<ScriptedDecider>(Request, P, M);
}

std::unique_ptr<Decider> mlinline::episodeDecider(const json::Object &Request) {
  return std::make_unique<EpisodeDecider>(Request);
}
