# Runs after LLVM's project() call. So a -DLLVM_EXTERNAL_PROJECTS of your own keeps the advisor.

if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "The inlining advisor needs LLVM 19 or later, not ${LLVM_VERSION_MAJOR}.")
elseif(LLVM_VERSION_MAJOR GREATER 23)
  message(FATAL_ERROR
    "The inlining advisor is not ported to LLVM ${LLVM_VERSION_MAJOR}. Build LLVM 19 to 22 with "
    "it, or take a newer package. Otherwise configure a new folder without "
    "CMAKE_PROJECT_LLVM_INCLUDE, and use a route that needs no advisor: the package's "
    "InlinerSizeModel.h and .o in LLVM's own slot, its model.inc in LLVM_MLGO_MODELS, or "
    "`mlinline flags --launcher`. See docs/toolchains.md of mlinline.")
elseif(LLVM_VERSION_MAJOR EQUAL 23)
  message(WARNING "The inlining advisor has run with LLVM 19 to 22, and is untried with 23.")
endif()

list(APPEND LLVM_EXTERNAL_PROJECTS MLInline)
set(LLVM_EXTERNAL_MLINLINE_SOURCE_DIR "${CMAKE_CURRENT_LIST_DIR}"
    CACHE PATH "The inlining advisor and its model" FORCE)
set(LLVM_TOOL_MLINLINE_BUILD ON CACHE BOOL "Build the inlining advisor" FORCE)
set(LLVM_MLINLINE_LINK_INTO_TOOLS ON CACHE BOOL "Link the inlining advisor into the tools" FORCE)

# With CLANG_ENABLE_BOOTSTRAP, each stage hands this file to the next, unless that has its own.
if(NOT DEFINED BOOTSTRAP_CMAKE_PROJECT_LLVM_INCLUDE
   AND NOT CLANG_BOOTSTRAP_PASSTHROUGH MATCHES "CMAKE_PROJECT_LLVM_INCLUDE")
  set(BOOTSTRAP_CMAKE_PROJECT_LLVM_INCLUDE "${CMAKE_CURRENT_LIST_FILE}")
endif()
