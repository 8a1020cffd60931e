# A small program with room for a better inliner. It exits with 0 if it computes rightly.
cmake_minimum_required(VERSION 3.16)
project(demo CXX)
set(CMAKE_CXX_STANDARD 17)
add_executable(demo main.cpp graph.cpp ledger.cpp route.cpp stock.cpp words.cpp)
