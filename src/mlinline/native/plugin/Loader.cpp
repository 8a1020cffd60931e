//===- Loader.cpp - The library that -fpass-plugin names ------------------===//
//
// LLVM has no stable ABI: in another release the real plugin would fail to
// bind, crash or spin. This library uses no C++ symbol of LLVM's, so any Clang
// can load it. It checks the version, and only then loads the real plugin and
// the policy from its own folder.
//
//===----------------------------------------------------------------------===//

#include "plugin/Entry.h"

#include <climits>
#include <cstdio>
#include <cstring>
#include <dlfcn.h>
#include <unistd.h>

[[noreturn]] static void fail(const char *Cause) {
  fprintf(stderr,
          "error: mlinline: %s. Run `mlinline flags --llvm PREFIX` for this "
          "compiler, and use the flags that it prints.\n",
          Cause);
  _exit(1);
}

static void checkVersion() {
  unsigned Major = 0, Minor = 0, Patch = 0;
  using GetVersion = void (*)(unsigned *, unsigned *, unsigned *);
  if (void *Get = dlsym(RTLD_DEFAULT, "LLVMGetVersion"))
    reinterpret_cast<GetVersion>(Get)(&Major, &Minor, &Patch);
  if (Major == LLVM_VERSION_MAJOR && Minor == LLVM_VERSION_MINOR)
    return;
  char Host[32] = "another LLVM", Cause[128];
  if (Major)
    snprintf(Host, sizeof(Host), "LLVM %u.%u", Major, Minor);
  snprintf(Cause, sizeof(Cause),
           "this plugin was built for LLVM %d.%d, but the compiler is %s",
           LLVM_VERSION_MAJOR, LLVM_VERSION_MINOR, Host);
  fail(Cause);
}

MLINLINE_EXPORT llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  checkVersion();
  Dl_info Self;
  if (!dladdr(reinterpret_cast<void *>(&checkVersion), &Self))
    fail("the plugin cannot find its own folder");
  const char *Slash = strrchr(Self.dli_fname, '/');
  int FolderLength = Slash ? Slash - Self.dli_fname + 1 : 0;

  char Path[PATH_MAX];
  snprintf(Path, sizeof(Path), "%.*score.so", FolderLength, Self.dli_fname);
  void *Core = dlopen(Path, RTLD_NOW | RTLD_LOCAL);
  void *Follow = Core ? dlsym(Core, "mlinlineFollow") : nullptr;
  if (!Follow)
    fail(dlerror());
  // With this file, the plugin acts as the advisor in a package would.
  snprintf(Path, sizeof(Path), "%.*sawaits-switch", FolderLength,
           Self.dli_fname);
  bool AwaitsSwitch = !access(Path, F_OK);
  snprintf(Path, sizeof(Path), "%.*spolicy.safetensors", FolderLength,
           Self.dli_fname);
  return reinterpret_cast<decltype(&mlinlineFollow)>(Follow)(Path,
                                                             AwaitsSwitch);
}
