// Reads rows of raw features, and prints what LLVM's runner decides for each.

#include "llvm/Analysis/InlineModelFeatureMaps.h"
#include "llvm/Analysis/ReleaseModeModelRunner.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/Support/CommandLine.h"

#include <cstdio>

#ifdef LLVM_HAVE_TF_AOT_INLINERSIZEMODEL
#include "InlinerSizeModel.h"
#else
#error LLVM's CMake did not take the model
#endif

using namespace llvm;

static cl::opt<bool> LacksLast("lacks-last-feature");

int main(int Argc, char **Argv) {
  cl::ParseCommandLineOptions(Argc, Argv);
  // As in MLInlineAdvisor.cpp, whose option this is.
  auto *Selector = static_cast<cl::opt<std::string> *>(
      cl::getRegisteredOptions().lookup("ml-inliner-model-selector"));
#define SPEC_OF(TYPE, SHAPE, NAME, DOC)                                        \
  TensorSpec::createSpec<TYPE>(#NAME, SHAPE),
  std::vector<TensorSpec> Specs{INLINE_COST_FEATURE_ITERATOR(SPEC_OF)
                                    INLINE_FEATURE_ITERATOR(SPEC_OF)};
  if (LacksLast)
    Specs.pop_back();
  LLVMContext Context;
  ReleaseModeModelRunner<InlinerSizeModel> Runner(
      Context, Specs, DecisionName,
      EmbeddedModelRunnerOptions().setModelSelector(*Selector));
  for (;;) {
    for (size_t I = 0; I < Specs.size(); ++I)
      if (fread(Runner.getTensor<int64_t>(I), 8, 1, stdin) != 1)
        return 0;
    putchar(Runner.evaluate<int64_t>() ? '1' : '0');
  }
}
