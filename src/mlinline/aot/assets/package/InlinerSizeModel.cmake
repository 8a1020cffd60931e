# Builds this model and its advisor into LLVM:  cmake -C PACKAGE/InlinerSizeModel.cmake -S llvm ...

set(mlinline_join "${CMAKE_CURRENT_LIST_DIR}/advisor/Join.cmake")
if(NOT EXISTS "${mlinline_join}")
  message(FATAL_ERROR "${CMAKE_CURRENT_LIST_DIR} lacks advisor/. Copy the whole package again.")
endif()
if(CMAKE_PROJECT_LLVM_INCLUDE AND NOT CMAKE_PROJECT_LLVM_INCLUDE MATCHES "/advisor/Join.cmake$")
  message(FATAL_ERROR "The package needs CMAKE_PROJECT_LLVM_INCLUDE, which is set already. "
                      "Leave out -C, and add to your file: include(\"${mlinline_join}\")")
endif()

# Forced, so that an existing build folder takes a newer package.
set(CMAKE_PROJECT_LLVM_INCLUDE "${mlinline_join}" CACHE FILEPATH "Adds the inlining advisor" FORCE)
