//===- Requests.h - The fork server's end of the conversation ---*- C++ -*-===//
//
// Requests and replies are lines of JSON on the standard streams. rollout.py is
// the other end, and describes them.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_REQUESTS_H
#define MLINLINE_REQUESTS_H

#include "advisor/Advisor.h"

#include "llvm/Support/JSON.h"

namespace mlinline {

extern const llvm::ExitOnError Check;

/// Lists the module's functions, whose positions stand for them from then on.
void greet(const llvm::Module &M);
llvm::StringRef nameOf(const llvm::json::Value &Number);

/// Ends the process if the other end is done.
llvm::json::Object nextRequest();
void reply(const llvm::json::Value &Value);
llvm::raw_ostream &replies();

/// Returns true in the child, whose object goes where \p Request says. The
/// parent waits, replies with the object's atoms, and returns false.
bool forkCompile(const llvm::json::Object &Request);

/// From now on, objects are priced as if these had been outlined from them.
void assumeOutlined(const llvm::json::Array &Sequences);

int createFile(llvm::StringRef Path);

/// Writes the caller's and the callee's numbers, \p Action and the features.
void writeDecision(llvm::raw_ostream &Out, const Question &Q, int64_t Action);

} // namespace mlinline

#endif
