# Checks the package on its own platform, with any C++ compiler:
#   cmake -S PACKAGE/test -B BUILD && cmake --build BUILD && cd BUILD && ctest -C Debug -V
cmake_minimum_required(VERSION 3.16)
project(model_test CXX)

set(package "${CMAKE_CURRENT_SOURCE_DIR}/..")
add_executable(model_test model_test.cpp "${package}/InlinerSizeModel.o")
target_include_directories(model_test PRIVATE "${package}")
target_compile_features(model_test PRIVATE cxx_std_11)

enable_testing()
add_test(NAME model_test COMMAND model_test "${CMAKE_CURRENT_SOURCE_DIR}/reference.npz")
add_test(NAME check_object COMMAND "${CMAKE_COMMAND}" -P "${CMAKE_CURRENT_SOURCE_DIR}/check_object.cmake")
