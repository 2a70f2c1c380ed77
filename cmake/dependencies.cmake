# Every library is linked statically: the programs then need only glibc, and ctl starts in less
# than half the time.

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_program(PROTOC protoc REQUIRED)

# Defines deps::NAME from the static archives of the given pkg-config modules.
function(muster_dependency name)
  pkg_check_modules(${name} REQUIRED QUIET ${ARGN})
  set(libraries ${${name}_STATIC_LIBRARIES})
  list(REMOVE_DUPLICATES libraries)
  # The first five are glibc's. The rest are for formats of libarchive that Muster does not use.
  list(REMOVE_ITEM libraries atomic dl m pthread rt bz2 lz4 lzma nettle xml2)
  set(archives)
  foreach(library IN LISTS libraries)
    find_library(ARCHIVE_${library} lib${library}.a REQUIRED)
    list(APPEND archives ${ARCHIVE_${library}})
  endforeach()
  list(JOIN archives "," archives)
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  # pkg-config does not list them in an order that links.
  target_link_libraries(deps::${name} INTERFACE
    "-Wl,--start-group,${archives},--end-group" Threads::Threads ${CMAKE_DL_LIBS})
endfunction()

muster_dependency(archive libarchive)
muster_dependency(base absl_flat_hash_map absl_flat_hash_set absl_random_random absl_statusor
  absl_str_format absl_synchronization absl_time libevent_core libevent_pthreads protobuf zlib)
muster_dependency(crypto libcrypto)
muster_dependency(deflate libdeflate)
muster_dependency(grpc grpc++)
muster_dependency(http libevent_extra libevent_openssl libssl)
muster_dependency(re2 re2)
muster_dependency(sqlite sqlite3)
muster_dependency(yaml yaml-cpp)
