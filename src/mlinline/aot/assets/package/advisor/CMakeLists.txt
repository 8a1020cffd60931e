# LLVM's build adds this folder, and links the result into clang, lld and the other tools.

if(LLVM_VERSION_MAJOR LESS 19)
  message(FATAL_ERROR "The inlining advisor needs LLVM 19 or later, not ${LLVM_VERSION_MAJOR}.")
endif()

include_directories(src)
add_llvm_pass_plugin(MLInline MLInline.cpp Model.cpp
  LINK_COMPONENTS Analysis CodeGen Core Passes Support Target TargetParser)

# A model that is no policy answers through its compiled object.
set(package "${CMAKE_CURRENT_SOURCE_DIR}/..")
if(NOT EXISTS "${package}/policy.safetensors")
  target_sources(MLInline PRIVATE "${package}/InlinerSizeModel.o")
endif()
