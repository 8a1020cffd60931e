//===- Scope.h - The modules in which a policy belongs ----------*- C++ -*-===//
//
// One set of flags serves a release, a Debug build and a sanitizer build. So
// the advisor asks of each module what it is built for.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_SCOPE_H
#define MLINLINE_SCOPE_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"

#include <optional>

namespace llvm {
class Function;
class Module;
} // namespace llvm

namespace mlinline {

/// The functions whose size counts for more than their speed.
class SmallCode {
public:
  explicit SmallCode(const llvm::Module &M);
  bool contains(const llvm::Function &F) const;
  /// With -ml-inliner-skip-policy, a user asks for the model in the functions
  /// that LLVM finds cold, at any level.
  bool isAskedAsCold(const llvm::Function &F) const;

private:
  std::optional<llvm::ProfileSummaryInfo> Profile;
};

/// Whether any of its code is built with -Os or -Oz, or is cold in our profile,
/// or is asked for as cold.
bool isForSize(const llvm::Module &M);
/// Whether all of it is built with -Oz, so that none would miss its speed.
/// With \p Marked, all of it must be marked too.
bool isAllForLeastSize(const llvm::Module &M, bool Marked);

/// Tells a later link that this compile has asked for a policy. The mark is on
/// each function, since a link merges modules and imports from them.
void markForLink(llvm::Module &M, llvm::StringRef Digest);
bool isMarked(const llvm::Function &F);
bool hasMarkedCode(const llvm::Module &M);

/// Gives the attribute "mlinline-exempt" to each function with that annotation.
/// Unlike an annotation, it goes along when ThinLTO imports the function.
void markExempt(llvm::Module &M);
bool isExempt(const llvm::Function &F);

/// Whether it is for one of these \p Architectures, or for a relative of one,
/// as Thumb is of Arm. An empty list has them all.
bool isForAnyOf(const llvm::Module &M,
                llvm::ArrayRef<std::string> Architectures);

/// Whether a sanitizer, a profiler or a coverage tool watches it, or will.
bool isInstrumented(const llvm::Module &M);
/// Whether a pass of this class adds such a tool. Some of those tools leave no
/// sign in a module before their pass runs.
bool isInstrumentingPass(llvm::StringRef Class);

} // namespace mlinline

#endif
