//===- Core.cpp - What the loader calls -----------------------------------===//

#include "plugin/Entry.h"

#include "advisor/Follow.h"

llvm::PassPluginLibraryInfo mlinlineFollow(const char *Path,
                                           bool AwaitsSwitch) {
  return mlinline::follow({Path, 0, AwaitsSwitch, nullptr, nullptr});
}
