//===- model_test.cpp - Compares the model with its reference data --------===//
//
// Usage: model_test reference.npz
// Exits with 0 if every output is the same, 1 if not, and 2 for a bad file.
//
// It drives the model by name, as LLVM does. It uses little of the C library,
// so that it can also be built for a platform whose library is not at hand.
//
//===----------------------------------------------------------------------===//

#include "InlinerSizeModel.h"

#if __STDC_HOSTED__
#include <stdio.h>
#include <stdlib.h>
#endif

namespace {

using Model = llvm::InlinerSizeModel;

constexpr int FormatVersion = 1;
constexpr int NameBytes = 64;
constexpr int MismatchesShown = 5;

void print(const char *Text) {
  while (*Text)
    putchar(*Text++);
}

void print(int64_t Number) {
  if (Number < 0)
    putchar('-');
  uint64_t Size = Number < 0 ? 0 - uint64_t(Number) : uint64_t(Number);
  if (Size >= 10)
    print(int64_t(Size / 10));
  putchar('0' + int(Size % 10));
}

template <class... Parts> void say(Parts... Each) {
  const int InOrder[] = {(print(Each), 0)...};
  (void)InOrder;
  putchar('\n');
}

template <class... Parts> void require(bool Holds, int Code, Parts... Fault) {
  if (Holds)
    return;
  say("error: ", Fault...);
  exit(Code);
}

/// One array of an uncompressed .npz, which is a zip of .npy files.
class Array {
public:
  Array(const char *Path, const char *Member) : File(fopen(Path, "rb")) {
    require(File != nullptr, 2, "cannot open ", Path);
    while (!enter(Member))
      skip(Bytes);
    skip(8); // The .npy magic and version.
    int64_t Description = read(2);
    skip(Description);
    Bytes -= 10 + Description;
  }

  /// Reads a little-endian integer.
  int64_t read(int Size = 8) {
    uint64_t Value = 0;
    for (int I = 0; I < Size; ++I) {
      int Byte = getc(File);
      require(Byte >= 0, 2, "the reference is cut short");
      Value |= uint64_t(Byte) << 8 * I;
    }
    return int64_t(Value);
  }

  int64_t Bytes = 0;

private:
  /// Reads the next member's header, and says whether it has the name Member.
  bool enter(const char *Member) {
    require(read(4) == 0x04034b50, 2, "the reference lacks ", Member);
    skip(4);
    require(read(2) == 0, 2, "the reference is compressed");
    skip(8);
    Bytes = read(4);
    skip(4);
    int64_t NameSize = read(2), ExtraSize = read(2);
    bool Same = true;
    for (int64_t I = 0; I < NameSize; ++I)
      Same = read(1) == (Same ? Member[I] : 0) && Same && Member[I];
    skip(ExtraSize);
    return Same && !Member[NameSize];
  }

  void skip(int64_t Size) {
    while (Size-- > 0)
      read(1);
  }

  FILE *File;
};

} // namespace

int main(int Count, char **Arguments) {
  require(Count == 2, 2, "usage: model_test reference.npz");
  const char *Path = Arguments[1];
  require(Array(Path, "format_version.npy").read() == FormatVersion, 2,
          "the reference has another format version than this test");
  Array Names(Path, "feature_names.npy"), Features(Path, "features.npy"),
      Outputs(Path, "outputs.npy");
  int64_t Rows = Features.Bytes / (8 * Model::NumFeatures);
  require(Rows > 0 && Names.Bytes == NameBytes * Model::NumFeatures &&
              Outputs.Bytes == Rows * 8 * Model::NumOutputs,
          2, "the reference's arrays do not fit this model");

  Model Tested;
  int64_t *Feeds[Model::NumFeatures];
  for (int64_t *&Feed : Feeds) {
    char Name[5 + NameBytes + 1] = "feed_";
    for (int I = 0; I < NameBytes; ++I)
      Name[5 + I] = char(Names.read(1));
    int Index = Tested.LookupArgIndex(Name);
    require(Index >= 0, 1, "the model has no input ", Name);
    Feed = static_cast<int64_t *>(Tested.arg_data(Index));
  }
  require(Tested.LookupArgIndex("feed_model_selector") >= 0, 1,
          "the model takes no selector");
  int Decision = Tested.LookupResultIndex("fetch_inlining_decision");
  require(Decision >= 0, 1, "the model has no decision");

  int64_t Mismatches = 0;
  for (int64_t Row = 0; Row < Rows; ++Row) {
    for (int64_t *Feed : Feeds)
      *Feed = Features.read();
    Tested.Run();
    const int64_t *Got = static_cast<int64_t *>(Tested.result_data(Decision));
    bool Same = true;
    for (int64_t I = 0; I < Model::NumOutputs; ++I) {
      int64_t Wanted = Outputs.read();
      if (Got[I] != Wanted && Mismatches < MismatchesShown)
        say("row ", Row, ", output ", I, ": ", Got[I], ", expected ", Wanted);
      Same &= Got[I] == Wanted;
    }
    Mismatches += !Same;
  }
  say(Mismatches, " mismatches in ", Rows, " rows");
  return Mismatches != 0;
}
