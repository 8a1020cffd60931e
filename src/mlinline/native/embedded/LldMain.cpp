//===- LldMain.cpp - Starts the lld that `mlinline embed` makes -----------===//

#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/LLVMDriver.h"

int lld_main(int Argc, char **Argv, const llvm::ToolContext &);

int main(int Argc, char **Argv) {
  llvm::InitLLVM Started(Argc, Argv);
  return lld_main(Argc, Argv, {Argv[0], nullptr, false});
}
