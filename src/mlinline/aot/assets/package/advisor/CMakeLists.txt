# LLVM's build adds this folder, and links the result into clang, lld and the other tools.

include_directories(src)
add_llvm_pass_plugin(MLInline MLInline.cpp Model.cpp
  # By then, all the headers that LLVM generates are there. Their targets differ by release.
  DEPENDS LLVMAnalysis LLVMPasses
  LINK_COMPONENTS Analysis CodeGen Core Passes Support Target TargetParser)

# A model that is no policy answers through its compiled object.
set(package "${CMAKE_CURRENT_SOURCE_DIR}/..")
if(NOT EXISTS "${package}/policy.safetensors")
  target_sources(MLInline PRIVATE "${package}/InlinerSizeModel.o")
endif()
