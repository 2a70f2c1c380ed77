# All that the keeper may use: no gRPC, TLS or YAML.
muster_library(common_base
  SOURCES address.cc checksum.cc environment.cc event_loop.cc fd.cc files.cc json.cc log_record.cc
    pidfd.cc process_lock.cc procfs.cc random.cc signals.cc text.cc times.cc tuning.cc version.cc
  USES proto deps::deflate)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS MUSTER_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON)

muster_library(common
  SOURCES account.cc client_config.cc daemon.cc flags.cc host_ranges.cc interfaces.cc job_spec.cc
    logging.cc plan.cc plan_steps.cc plan_variables.cc start_program.cc text_file.cc
    token.cc view_key.cc yaml.cc
  USES common_base deps::crypto deps::yaml)

muster_library(common_rpc
  SOURCES rpc/client.cc rpc/grpc_support.cc rpc/server.cc
  USES common deps::grpc)
# As an object, since it must come before gRPC's archives.
add_library(no_xds OBJECT rpc/no_xds.cc)
target_sources(common_rpc INTERFACE $<TARGET_OBJECTS:no_xds>)

file(GLOB assets CONFIGURE_DEPENDS web/assets/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
foreach(path IN LISTS assets)
  cmake_path(GET path FILENAME name)
  file(READ ${path} content)
  string(APPEND cases "  if (name == \"${name}\") return R\"asset(${content})asset\";\n")
endforeach()
configure_file(web/assets.cc.in assets.cc @ONLY)

muster_library(common_web
  SOURCES web/dashboard.cc web/http_server.cc ${CMAKE_CURRENT_BINARY_DIR}/assets.cc
  USES common_rpc deps::http)
