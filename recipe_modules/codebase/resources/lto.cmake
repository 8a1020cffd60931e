# Given as CMAKE_PROJECT_INCLUDE, builds a project with -flto=${MLINLINE_LTO}.
# Unlike CMAKE_C_FLAGS, these options neither replace the user's flags nor are lost when a project
# sets its own.
include_guard(GLOBAL)

foreach(mlinline_flag -flto=${MLINLINE_LTO} -ffunction-sections -fdata-sections)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${mlinline_flag}>")
  # Under LTO it is the link that generates the code.
  add_link_options(${mlinline_flag})
endforeach()
add_link_options(-fuse-ld=lld -Wl,--gc-sections -Wl,--icf=all)
