# Builds a list of sources. Source distributions for Python seldom keep the build files of the
# code that they vendor, so the catalogue passes NAME, SOURCES and INCLUDES instead.
cmake_minimum_required(VERSION 3.20)
project(wrapper C CXX)

# No archive stands between the objects and the link, so the database lists what is linked.
add_executable(${NAME} ${SOURCES})
target_link_libraries(${NAME} PRIVATE ${LIBRARIES})
target_include_directories(${NAME} PRIVATE ${INCLUDES})
