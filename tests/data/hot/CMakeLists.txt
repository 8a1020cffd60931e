# A program with a usual path, a rare one, and code that never runs.
cmake_minimum_required(VERSION 3.16)
project(hot C)
add_executable(hot main.c)
