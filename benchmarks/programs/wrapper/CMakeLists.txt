# Builds a list of sources. Source distributions for Python seldom keep the build files of the
# code that they vendor, so the catalogue passes NAME, SOURCES and INCLUDES instead.
cmake_minimum_required(VERSION 3.20)
project(wrapper C CXX)

# No archive stands between the objects and the link, so the database lists what is linked.
if(VERSION_SCRIPT)
  # The last source is a program that uses the library.
  list(POP_BACK SOURCES driver)
  add_library(${NAME} SHARED ${SOURCES})
  set_target_properties(${NAME} PROPERTIES PREFIX "" SUFFIX "")
  target_link_options(${NAME} PRIVATE -Wl,--version-script=${VERSION_SCRIPT})
  set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
  add_executable(driver ${driver})
  target_link_libraries(driver PRIVATE ${NAME})
else()
  add_executable(${NAME} ${SOURCES})
endif()
target_link_libraries(${NAME} PRIVATE ${LIBRARIES})
target_include_directories(${NAME} PUBLIC ${INCLUDES})
