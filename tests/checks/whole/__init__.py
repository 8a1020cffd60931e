"""A whole LLVM, built by its own CMake with a package."""
