//===- Deciders.h - Who answers in the fork server's children ---*- C++ -*-===//

#ifndef MLINLINE_DECIDERS_H
#define MLINLINE_DECIDERS_H

#include "server/Requests.h"
#include "server/Slice.h"

namespace mlinline {

Script scriptIn(const llvm::json::Object &Request);

/// Answers from the request's script, then \p P, then the heuristic, and logs
/// each answer.
std::unique_ptr<Decider> scriptedDecider(const llvm::json::Object &Request,
                                         const Network *P,
                                         const llvm::Module &M);

/// Stops at the first question, and forks there for each episode. The child
/// puts each question to the other end.
std::unique_ptr<Decider> episodeDecider(const llvm::json::Object &Request);

} // namespace mlinline

#endif
