//===- Plan.h - Who decides where, and what else a link does ----*- C++ -*-===//
//
// plan.py describes each field.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_PLAN_H
#define MLINLINE_PLAN_H

#include <string>
#include <vector>

namespace mlinline {

enum class Link { None, Thin, Full };

struct Plan {
  enum Who { Heuristic, Own, Carried };

  Link Lto = Link::None;
  Who InCompiles = Own, InLink = Heuristic;
  std::string Passes;
  std::vector<std::string> Skipped, Options;
  /// Those that the policy has seen, from its provenance.
  std::vector<std::string> Architectures = {};
};

} // namespace mlinline

#endif
