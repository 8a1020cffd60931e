# The model needs no runtime, but LLVM links, installs and exports a library of this name.
add_library(tf_xla_runtime STATIC runtime.cpp)
