# The keeper carries the hook, and writes it out for each job.

# It is loaded into the job's own programs, so it needs nothing but libc.
add_library(restore_hook MODULE preload/restore_hook.cc)
target_compile_options(restore_hook PRIVATE -fno-sanitize=all)
set_target_properties(restore_hook PROPERTIES PREFIX ""
  LINK_OPTIONS "-s;-static-libstdc++;-static-libgcc;-Wl,--as-needed")

file(GLOB_RECURSE paths CONFIGURE_DEPENDS python/*.py)
list(APPEND paths ${CMAKE_CURRENT_BINARY_DIR}/restore_hook.so)
set(number 0)
foreach(path IN LISTS paths)
  string(REGEX REPLACE "^.*/hook/" "" name ${path})
  math(EXPR number "${number} + 1")
  string(APPEND contents "MUSTER_INCLUDE_FILE(kFile${number}, \"${path}\")\n")
  string(APPEND entries "      {\"${name}\", {kFile${number}, kFile${number}Size}},\n")
endforeach()
configure_file(files.cc.in files.cc @ONLY)
# The compiler cache does not see the files that the assembler includes.
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/files.cc PROPERTIES OBJECT_DEPENDS "${paths}")
add_library(hook_files STATIC ${CMAKE_CURRENT_BINARY_DIR}/files.cc)
set_target_properties(hook_files PROPERTIES CXX_COMPILER_LAUNCHER "")
add_dependencies(hook_files restore_hook)
