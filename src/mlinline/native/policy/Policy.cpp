//===- Policy.cpp - Reads a policy file and decides -----------------------===//

#include "policy/Policy.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SHA256.h"

#include <algorithm>
#include <map>
#include <utility>

using namespace llvm;
using namespace mlinline;

namespace {

constexpr int64_t FormatVersion = 5;
constexpr uint64_t MaxFileBytes = 64 << 20;
constexpr int MaxNesting = 64;
constexpr size_t MaxLayers = 16;
constexpr size_t MaxWidth = 1 << 14;
constexpr int32_t MaxShift = 62;
constexpr int64_t MaxActivation = 32767;

Error damaged(const Twine &Fault) {
  return createStringError("it is damaged or is not an mlinline policy: " +
                           Fault + ". Copy it again, or train a new one");
}

/// Parses a JSON object. LLVM's parser recurses, so depth is bounded first.
std::optional<json::Object> parseObject(StringRef Text) {
  int Depth = 0;
  bool InString = false;
  for (size_t I = 0; I < Text.size(); ++I) {
    char C = Text[I];
    if (C == '"')
      InString = !InString;
    else if (InString)
      I += C == '\\';
    else if ((C == '[' || C == '{') && ++Depth > MaxNesting)
      return std::nullopt;
    else if (C == ']' || C == '}')
      --Depth;
  }
  std::optional<json::Value> Value = expectedToOptional(json::parse(Text));
  if (!Value || !Value->getAsObject())
    return std::nullopt;
  return std::move(*Value->getAsObject());
}

Error checkFeatures(const json::Array *Stored) {
  std::vector<StringRef> Names;
  if (!Stored)
    return damaged("it names no features");
  for (const json::Value &Name : *Stored)
    Names.push_back(Name.getAsString().value_or(""));
  size_t Count = std::max(Names.size(), llvmFeatureCount());
  if (ArrayRef(Names) == featureNames().take_front(Count))
    return Error::success();
  std::string Fault = "feature order";
  for (StringRef Name : featureNames().take_front(llvmFeatureCount()))
    if (!is_contained(Names, Name))
      Fault = ("missing feature " + Name).str();
  for (StringRef Name : Names)
    if (!is_contained(featureNames(), Name))
      Fault = ("unknown feature " + Name).str();
  return createStringError("it is a policy for another LLVM or mlinline (" +
                           Fault + "). Train a new one with this toolchain");
}

} // namespace

namespace mlinline {

// LLVM's JSON library finds these by their arguments' namespace.
bool fromJSON(const json::Value &Row, Plan::Option &Out, json::Path Where) {
  json::ObjectMapper Fields(Row, Where);
  return Fields && Fields.map("text", Out.Text) &&
         Fields.map("architectures", Out.Architectures);
}

bool fromJSON(const json::Value &Row, Plan::FramePointerRule &Out,
              json::Path Where) {
  json::ObjectMapper Fields(Row, Where);
  return Fields && Fields.map("architecture", Out.Architecture) &&
         Fields.map("least_stack_moves", Out.LeastStackMoves);
}

bool fromJSON(const json::Value &Row, Plan::Choice &Out, json::Path Where) {
  json::ObjectMapper Fields(Row, Where);
  return Fields && Fields.map("text", Out.Text) &&
         Fields.map("functions", Out.Functions);
}

} // namespace mlinline

std::optional<Plan> mlinline::parsePlan(StringRef Json) {
  json::Value Whole = parseObject(Json).value_or(json::Object());
  json::Path::Root Root;
  json::ObjectMapper Fields(Whole, Root);
  Plan Read;
  if (Fields.map("networks", Read.Networks) &&
      Fields.map("architectures", Read.Architectures) &&
      Fields.map("passes", Read.Passes) &&
      Fields.map("skipped", Read.Skipped) &&
      Fields.map("options", Read.Options) &&
      Fields.map("frame_pointers", Read.FramePointers) &&
      Fields.mapOptional("rewrites", Read.Rewrites) &&
      Fields.mapOptional("choices", Read.Choices) &&
      Fields.mapOptional("in_thin_link", Read.InThinLink))
    return Read;
  return std::nullopt;
}

/// The tensors of a safetensors file that have not been taken yet.
struct mlinline::Tensors {
  struct Tensor {
    StringRef Type, Bytes;
    std::vector<int64_t> Shape;
  };
  std::map<std::string, Tensor> Left;

  Error index(const json::Object &Header, StringRef Data) {
    uint64_t Total = 0;
    for (const auto &[Name, Value] : Header) {
      if (Name == "__metadata__")
        continue;
      Tensor T;
      std::vector<int64_t> Span;
      json::Path::Root Root;
      json::ObjectMapper Fields(Value, Root);
      if (!Fields || !Fields.map("shape", T.Shape) ||
          !Fields.map("data_offsets", Span) || Span.size() != 2 ||
          Span[0] < 0 || Span[0] > Span[1] || uint64_t(Span[1]) > Data.size())
        return damaged("tensor " + StringRef(Name) + " is cut short");
      T.Type = Value.getAsObject()->getString("dtype").value_or("");
      T.Bytes = Data.slice(Span[0], Span[1]);
      Total += T.Bytes.size();
      Left[Name.str()] = std::move(T);
    }
    if (Total != Data.size())
      return damaged("its tensors do not fill it");
    return Error::success();
  }

  std::string digest() const {
    SHA256 Hash;
    for (const auto &[Name, T] : Left)
      Hash.update(T.Bytes);
    return toHex(Hash.final(), /*LowerCase=*/true);
  }

  /// Takes a vector, or with \p Columns a matrix, of signed integers.
  template <typename T>
  bool take(const std::string &Name, std::vector<T> &Out, size_t Columns = 0) {
    auto It = Left.find(Name);
    if (It == Left.end())
      return false;
    const Tensor &Found = It->second;
    size_t Count = Found.Bytes.size() / sizeof(T);
    std::vector<int64_t> Shape{int64_t(Count)};
    if (Columns)
      Shape = {int64_t(Count / Columns), int64_t(Columns)};
    if (Found.Type != "I" + utostr(8 * sizeof(T)) || Found.Shape != Shape ||
        Found.Bytes.size() % sizeof(T))
      return false;
    Out.resize(Count);
    for (size_t I = 0; I < Count; ++I)
      Out[I] = support::endian::read<T, endianness::little>(Found.Bytes.data() +
                                                            I * sizeof(T));
    Left.erase(It);
    return true;
  }
};

ArrayRef<StringRef> mlinline::featureNames() {
#define LLVM_NAME(TYPE, SHAPE, NAME, DOC) #NAME,
#define FEATURE(GROUP, NAME, TOP) #NAME,
  static const StringRef Names[] = {INLINE_COST_FEATURE_ITERATOR(LLVM_NAME)
                                        INLINE_FEATURE_ITERATOR(LLVM_NAME)
#include "policy/FeatureNames.h"
  };
#undef LLVM_NAME
  return Names;
}

size_t mlinline::llvmFeatureCount() {
#define ONE_MORE(...) +1
  return INLINE_COST_FEATURE_ITERATOR(ONE_MORE)
      INLINE_FEATURE_ITERATOR(ONE_MORE);
#undef ONE_MORE
}

Expected<Policy> Policy::load(StringRef Path) {
  auto Read = [&]() -> Expected<Policy> {
    uint64_t Size = 0;
    if (!sys::fs::file_size(Path, Size) && Size > MaxFileBytes)
      return damaged("it is larger than 64 MiB");
    auto File = MemoryBuffer::getFile(Path);
    if (!File)
      return createStringError(File.getError().message() +
                               ". Run `mlinline flags` again");
    return parse((*File)->getBuffer());
  };
  Expected<Policy> Result = Read();
  if (!Result)
    return createStringError("cannot use " + Path + ": " +
                             toString(Result.takeError()));
  return Result;
}

Expected<Policy> Policy::parse(StringRef Bytes) {
  if (Bytes.size() < 8 ||
      support::endian::read64le(Bytes.data()) > Bytes.size() - 8)
    return damaged("its header is cut short");
  size_t HeaderSize = support::endian::read64le(Bytes.data());
  std::optional<json::Object> Header = parseObject(Bytes.substr(8, HeaderSize));
  json::Object *Metadata = Header ? Header->getObject("__metadata__") : nullptr;
  std::optional<json::Object> Ours =
      Metadata ? parseObject(Metadata->getString("mlinline").value_or(""))
               : std::nullopt;
  if (!Ours)
    return damaged("it has no mlinline metadata");
  if (Ours->getInteger("format_version") != FormatVersion)
    return createStringError(
        "its format is not version " + Twine(FormatVersion) +
        ". Upgrade mlinline, and run `mlinline flags` again");
  if (Error E = checkFeatures(Ours->getArray("features")))
    return std::move(E);

  Tensors All;
  if (Error E = All.index(*Header, Bytes.substr(8 + HeaderSize)))
    return std::move(E);
  Policy P;
  P.Digest = All.digest();
#ifndef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION // No fuzzer guesses a SHA-256.
  if (Ours->getString("sha256") != P.Digest)
    return damaged("its checksum does not match");
#endif

  P.Steps.Networks = {{place::Compile, 0}, {place::Slot, 0}};
  if (auto Text = All.Left.extract("plan")) {
    std::optional<Plan> Parsed = parsePlan(Text.mapped().Bytes);
    if (!Parsed)
      return damaged("its plan is malformed");
    P.Steps = std::move(*Parsed);
  }
  size_t Features = Ours->getArray("features")->size();
  for (const auto &[Place, Number] : P.Steps.Networks)
    while (P.Networks.size() <= Number) {
      size_t Next = P.Networks.size();
      std::string Prefix = Next ? "network" + utostr(Next) + "." : "";
      if (Error E = P.Networks.emplace_back().read(All, Prefix, Features))
        return std::move(E);
    }
  if (!All.Left.empty())
    return damaged("tensor " + All.Left.begin()->first + " is unknown");
  return P;
}

Error Network::read(Tensors &All, const std::string &Prefix, size_t Features) {
  if (!All.take(Prefix + "input.feature", InputFeature) ||
      !All.take(Prefix + "input.threshold", InputThreshold) ||
      InputFeature.size() != InputThreshold.size() ||
      any_of(InputFeature, [&](int32_t F) { return size_t(F) >= Features; }))
    return damaged("its inputs are malformed");
  size_t Width = InputFeature.size();
  while (Layers.size() < MaxLayers) {
    std::string Name = Prefix + "layer" + utostr(Layers.size());
    if (!All.Left.count(Name + ".weight"))
      break;
    Layer L;
    std::vector<int32_t> Shift;
    if (!Width || Width > MaxWidth || !All.take(Name + ".bias", L.Bias) ||
        !All.take(Name + ".weight", L.Weight, L.Bias.size()) ||
        L.Weight.size() != Width * L.Bias.size() ||
        !All.take(Name + ".shift", Shift) || Shift.size() != 1 ||
        Shift[0] < 0 || Shift[0] > MaxShift)
      return damaged(Name + " is malformed");
    L.Shift = Shift[0];
    Width = L.Bias.size();
    Layers.push_back(std::move(L));
  }
  if (Layers.empty() || Width != 1)
    return damaged("its last layer does not give one result");
  if (All.take(Prefix + "site.key", SiteKeys) &&
      (!All.take(Prefix + "site.action", SiteActions) ||
       SiteKeys.size() != SiteActions.size() || !is_sorted(SiteKeys)))
    return damaged("its call sites are malformed");
  sumRuns();
  return Error::success();
}

bool Network::refines(size_t Input) const {
  return Input && Input < InputFeature.size() &&
         InputFeature[Input] == InputFeature[Input - 1] &&
         InputThreshold[Input] >= InputThreshold[Input - 1];
}

void Network::sumRuns() {
  size_t Width = Layers[0].Bias.size();
  RunSums.assign(Layers[0].Weight.begin(), Layers[0].Weight.end());
  for (size_t I = 0; I < InputFeature.size(); ++I)
    if (refines(I))
      for (size_t J = I * Width; J < (I + 1) * Width; ++J)
        RunSums[J] += RunSums[J - Width];
}

int64_t Network::score(ArrayRef<int64_t> Features) const {
  auto IsOn = [&](size_t I) {
    return Features[InputFeature[I]] > InputThreshold[I];
  };
  std::vector<int64_t> Sums(Layers[0].Bias.begin(), Layers[0].Bias.end());
  auto Add = [&](const auto &Rows, size_t Row, int16_t Times) {
    const auto *Weights = &Rows[Row * Sums.size()];
    for (int64_t &Sum : Sums)
      Sum += Times * *Weights++;
  };
  for (size_t I = 0; I < InputFeature.size(); ++I)
    if (IsOn(I) && !(refines(I + 1) && IsOn(I + 1)))
      Add(RunSums, I, 1);
  for (auto [Before, L] : zip(Layers, drop_begin(Layers))) {
    std::vector<int64_t> Given =
        std::exchange(Sums, {L.Bias.begin(), L.Bias.end()});
    for (auto [I, Sum] : enumerate(Given))
      if (int64_t Value = Sum >> Before.Shift; Value > 0)
        Add(L.Weight, I, std::min(Value, MaxActivation));
  }
  return Sums[0] >> Layers.back().Shift;
}

std::optional<uint64_t> Network::site(int64_t Key) const {
  auto It = lower_bound(SiteKeys, Key);
  if (It == SiteKeys.end() || *It != Key)
    return std::nullopt;
  return SiteActions[It - SiteKeys.begin()];
}
