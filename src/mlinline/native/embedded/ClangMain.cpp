//===- ClangMain.cpp - Starts the Clang that `mlinline embed` makes -------===//
//
// Clang's driver warns of an -mllvm option in a link, and may choose another
// linker. So the switch is replaced here by all that the policy's plan needs.
//
//===----------------------------------------------------------------------===//

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/Allocator.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/LLVMDriver.h"

using namespace llvm;

int clang_main(int Argc, char **Argv, const ToolContext &);

// aot/hosts.py defines it, as a list of string literals.
static const char *const DriverFlags[] = {MLINLINE_DRIVER_FLAGS};

namespace {

using Words = SmallVector<const char *, 0>;

/// Takes the option out of a driver's command, and says whether it was there.
bool removeSwitch(Words &Command) {
  if (Command.size() < 2 || StringRef(Command[1]).starts_with("-cc1"))
    return false;
  Words Kept;
  for (StringRef Word : Command) {
    StringRef Option = Word;
    bool Joined = Option.consume_front("-mllvm=");
    bool IsSwitch = Option.ltrim('-') == "enable-ml-inliner=release";
    if (IsSwitch && !Joined && StringRef(Kept.back()) == "-mllvm")
      Kept.pop_back();
    else if (!IsSwitch || !Joined)
      Kept.push_back(Word.data());
  }
  return std::exchange(Command, Kept).size() != Kept.size();
}

} // namespace

int main(int Argc, char **Argv) {
  InitLLVM Started(Argc, Argv);
  const ToolContext Context{Argv[0], nullptr, false};
  BumpPtrAllocator Memory;
  Words Command(Argv, Argv + Argc);
  // Clang itself reports a response file that cannot be read.
  cl::ExpansionContext Expansion(Memory, cl::TokenizeGNUCommandLine);
  if (errorToBool(Expansion.expandResponseFiles(Command)) ||
      !removeSwitch(Command))
    return clang_main(Argc, Argv, Context);

  // After "--", every word is a file.
  Command.insert(find(Command, StringRef("--")), std::begin(DriverFlags),
                 std::end(DriverFlags));
  Command.push_back(nullptr);
  return clang_main(Command.size() - 1, const_cast<char **>(Command.data()),
                    Context);
}
