muster_library(base FOLDER base USES proto deps::deflate)
set_source_files_properties(base/version.cc PROPERTIES
  COMPILE_DEFINITIONS MUSTER_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON)
muster_library(os FOLDER os USES base)
muster_embed(job/*.sh job/*.py)
muster_library(job FOLDER job USES os)
muster_library(input FOLDER input USES os deps::yaml)
muster_library(trust FOLDER trust USES input deps::crypto)

muster_library(rpc FOLDER rpc USES trust deps::grpc)
# As an object, since it must come before gRPC's archives.
add_library(no_xds OBJECT linking/no_xds.cc)
target_sources(rpc INTERFACE $<TARGET_OBJECTS:no_xds>)

file(GLOB assets CONFIGURE_DEPENDS web/assets/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
foreach(path IN LISTS assets)
  cmake_path(GET path FILENAME name)
  file(READ ${path} content)
  string(APPEND cases "  if (name == \"${name}\") return R\"asset(${content})asset\";\n")
endforeach()
configure_file(web/assets.cc.in assets.cc @ONLY)

muster_library(web FOLDER web SOURCES ${CMAKE_CURRENT_BINARY_DIR}/assets.cc USES rpc deps::http)
