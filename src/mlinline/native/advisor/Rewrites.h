//===- Rewrites.h - Lets functions share code, where that is safe -*- C++ -*-=//
//
// plan.py lists the rewrites. Each has a function call or jump to new code that
// no source has, so each is only for functions that are known to be harmless.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_REWRITES_H
#define MLINLINE_REWRITES_H

#include "advisor/Rules.h"

namespace mlinline {

/// Those of a plan's rewrites that suit one module.
class Rewrites {
public:
  Rewrites(llvm::ArrayRef<std::string> Names, const llvm::Module &M, Link In);

  /// The options of LLVM's that must be set for them.
  std::vector<std::string> options() const;
  /// After the last pass. It also keeps those options off all other functions.
  void apply(llvm::Module &M, const Precedents &Earlier) const;

private:
  bool Thunks = false, FrameHelpers = false;
  bool StartsOutliner = false, RepeatsOutliner = false;
};

/// Whether a plan may change how its code is generated.
bool mayRewrite(const llvm::Function &F, const Precedents &Earlier);

} // namespace mlinline

#endif
