# Takes a model through the steps of LLVM's own build, against an installed LLVM.
cmake_minimum_required(VERSION 3.20)
project(embed CXX)
set(CMAKE_CXX_STANDARD 17)

include_directories("${TENSORFLOW_AOT_PATH}/include" "${CMAKE_BINARY_DIR}")
add_subdirectory("${TENSORFLOW_AOT_PATH}/xla_aot_runtime_src" runtime)
install(TARGETS tf_xla_runtime EXPORT exports ARCHIVE DESTINATION lib)
install(EXPORT exports DESTINATION lib/cmake)

include("${LLVM_PREFIX}/lib/cmake/llvm/TensorFlowCompile.cmake")
tf_find_and_compile(none "" "" "" serve action InlinerSizeModel llvm::InlinerSizeModel)
tf_find_and_compile("${LLVM_RAEVICT_MODEL_PATH}" "" "" "" serve action RegAllocEvictModel
                    llvm::RegAllocEvictModel)

find_library(LLVM_LIBRARY LLVM PATHS "${LLVM_PREFIX}/lib" NO_DEFAULT_PATH REQUIRED)
add_executable(decide decide.cpp ${GeneratedMLSources})
target_include_directories(decide SYSTEM PRIVATE "${LLVM_PREFIX}/include")
target_compile_options(decide PRIVATE -fno-rtti)
target_link_libraries(decide PRIVATE ${MLLinkDeps} "${LLVM_LIBRARY}")
