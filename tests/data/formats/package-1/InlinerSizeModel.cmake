# Embeds this model in an LLVM build:  cmake -C PACKAGE/InlinerSizeModel.cmake -S llvm ...

# LLVM would take a missing file as a wish to have no model, and build without one.
foreach(part InlinerSizeModel.h InlinerSizeModel.o)
  if(NOT EXISTS "${CMAKE_CURRENT_LIST_DIR}/${part}")
    message(FATAL_ERROR "${CMAKE_CURRENT_LIST_DIR} lacks ${part}. Copy the whole package again.")
  endif()
endforeach()

# Forced, so that an existing build folder takes a newer package.
set(LLVM_OVERRIDE_MODEL_HEADER_INLINERSIZEMODEL "${CMAKE_CURRENT_LIST_DIR}/InlinerSizeModel.h"
    CACHE FILEPATH "The inlining model's header" FORCE)
set(LLVM_OVERRIDE_MODEL_OBJECT_INLINERSIZEMODEL "${CMAKE_CURRENT_LIST_DIR}/InlinerSizeModel.o"
    CACHE FILEPATH "The compiled inlining model" FORCE)
set(TENSORFLOW_AOT_PATH "${CMAKE_CURRENT_LIST_DIR}/tensorflow"
    CACHE PATH "Stands in for TensorFlow" FORCE)

# Otherwise LLVM generates a mock register allocation model, with TensorFlow.
set(LLVM_RAEVICT_MODEL_PATH none CACHE STRING "No register allocation model")
