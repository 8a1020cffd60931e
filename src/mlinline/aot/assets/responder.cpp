//===- responder.cpp - Lets Python call a package through its header ------===//

#include "InlinerSizeModel.h"

using Model = llvm::InlinerSizeModel;

/// The input's index, or -1 if the model has no such input.
extern "C" int lookUp(const char *Name) { return Model().LookupArgIndex(Name); }

extern "C" int64_t decide(int Count, const int *Indices,
                          const char *RawValues) {
  Model Asked;
  for (int I = 0; I < Count; ++I)
    if (Indices[I] >= 0)
      __builtin_memcpy(Asked.arg_data(Indices[I]), RawValues + 8 * I, 8);
  Asked.Run();
  int Decision = Asked.LookupResultIndex("fetch_inlining_decision");
  return *static_cast<int64_t *>(Asked.result_data(Decision));
}
