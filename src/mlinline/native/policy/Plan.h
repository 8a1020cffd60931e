//===- Plan.h - Who decides where, and what else a link does ----*- C++ -*-===//
//
// plan.py and policy.py describe each field.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_PLAN_H
#define MLINLINE_PLAN_H

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace mlinline {

enum class Link { None, Thin, Full };

namespace place {
constexpr char Compile[] = "compile", ThinCompile[] = "thin-compile",
               ThinLink[] = "thin-link", FullLink[] = "full-link",
               Slot[] = "slot";
/// No network decides there, but the compile leaves its mark for the link.
constexpr char FullCompile[] = "full-compile";
} // namespace place

struct Plan {
  struct Option {
    std::string Text;
    std::vector<std::string> Architectures;
  };
  struct FramePointerRule {
    std::string Architecture;
    int64_t LeastStackMoves;
  };
  struct Choice {
    std::string Text;
    std::vector<int64_t> Functions; // Sorted.
  };

  /// The number of each place's network.
  std::map<std::string, uint64_t> Networks;
  std::vector<std::string> Architectures;
  std::string Passes;
  std::vector<std::string> Skipped;
  std::vector<Option> Options;
  std::vector<FramePointerRule> FramePointers;
  std::vector<std::string> Rewrites;
  std::vector<Choice> Choices;
  bool InThinLink = false;

  bool has(const char *Place) const { return Networks.count(Place); }
};

} // namespace mlinline

#endif
