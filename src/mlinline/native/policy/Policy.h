//===- Policy.h - Reads a policy file and decides ---------------*- C++ -*-===//
//
// policy.py defines the format, and network.py the arithmetic.
//
//===----------------------------------------------------------------------===//

#ifndef MLINLINE_POLICY_H
#define MLINLINE_POLICY_H

#include "policy/Plan.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace mlinline {

/// This LLVM's features, in the order of its tensors, and then the plugin's.
llvm::ArrayRef<llvm::StringRef> featureNames();
size_t llvmFeatureCount();

std::optional<Plan> parsePlan(llvm::StringRef Json);

struct Tensors;

class Network {
public:
  /// Takes the tensors whose names start with \p Prefix.
  llvm::Error read(Tensors &All, const std::string &Prefix, size_t Features);

  /// Whether to inline a call, given one value for each of featureNames().
  bool decide(llvm::ArrayRef<int64_t> Features) const {
    return score(Features) > 0;
  }
  int64_t score(llvm::ArrayRef<int64_t> Features) const;

  bool hasSites() const { return !SiteKeys.empty(); }
  /// The decisions that tuning fixed for a caller and callee, if any: one bit
  /// for each call in the order asked, and the top bit for all the rest.
  std::optional<uint64_t> site(int64_t Key) const;

private:
  struct Layer {
    std::vector<int16_t> Weight;
    std::vector<int32_t> Bias;
    int32_t Shift;
  };

  /// Whether this input can be on only if the one before it is.
  bool refines(size_t Input) const;
  void sumRuns();

  std::vector<int32_t> InputFeature;
  std::vector<int64_t> InputThreshold;
  /// For each input, its weights plus those of all that it refines. So a
  /// decision adds one row for each feature, and not one for each cut.
  std::vector<int32_t> RunSums;
  std::vector<Layer> Layers;
  std::vector<int64_t> SiteKeys;
  std::vector<int64_t> SiteActions;
};

struct Policy {
  static llvm::Expected<Policy> load(llvm::StringRef Path);
  static llvm::Expected<Policy> parse(llvm::StringRef Bytes);

  /// The network that decides in \p Place, or none for the heuristic.
  const Network *at(const char *Place) const {
    return Steps.has(Place) ? &Networks[Steps.Networks.at(Place)] : nullptr;
  }

  std::vector<Network> Networks;
  Plan Steps;
  std::string Digest;
};

} // namespace mlinline

#endif
