# Runs after LLVM's project() call. So a -DLLVM_EXTERNAL_PROJECTS of your own keeps the advisor.
list(APPEND LLVM_EXTERNAL_PROJECTS MLInline)
set(LLVM_EXTERNAL_MLINLINE_SOURCE_DIR "${CMAKE_CURRENT_LIST_DIR}"
    CACHE PATH "The inlining advisor and its model" FORCE)
set(LLVM_TOOL_MLINLINE_BUILD ON CACHE BOOL "Build the inlining advisor" FORCE)
set(LLVM_MLINLINE_LINK_INTO_TOOLS ON CACHE BOOL "Link the inlining advisor into the tools" FORCE)
