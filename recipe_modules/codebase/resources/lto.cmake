# Given as CMAKE_PROJECT_INCLUDE, builds a project with the words of MLINLINE_LTO_FLAGS.
# Unlike CMAKE_C_FLAGS, these options neither replace the user's flags nor are lost when a project
# sets its own.
include_guard(GLOBAL)

separate_arguments(mlinline_flags UNIX_COMMAND "${MLINLINE_LTO_FLAGS}")
foreach(mlinline_flag IN LISTS mlinline_flags)
  if(NOT mlinline_flag MATCHES "^-(Wl,|fuse-ld=)")
    add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${mlinline_flag}>")
  endif()
  # Under LTO it is the link that generates the code, so it gets the compiles' flags too.
  add_link_options(${mlinline_flag})
endforeach()
