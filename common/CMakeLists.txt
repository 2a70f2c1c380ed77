# All that the keeper may use: no gRPC, TLS or YAML.
muster_library(common_base
  SOURCES address.cc checksum.cc environment.cc event_loop.cc fd.cc files.cc log_record.cc pidfd.cc
    process_lock.cc procfs.cc random.cc signals.cc text.cc times.cc tuning.cc version.cc
  USES proto deps::deflate)
set_source_files_properties(version.cc PROPERTIES
  COMPILE_DEFINITIONS MUSTER_VERSION="${PROJECT_VERSION}" SKIP_PRECOMPILE_HEADERS ON)

muster_library(common
  SOURCES account.cc client_config.cc daemon.cc flags.cc host_ranges.cc interfaces.cc job_spec.cc
    json.cc logging.cc plan.cc plan_steps.cc plan_variables.cc start_program.cc text_file.cc
    token.cc yaml.cc
  USES common_base deps::crypto deps::yaml)

muster_library(common_rpc
  SOURCES rpc/client.cc rpc/grpc_support.cc rpc/server.cc
  USES common deps::grpc)
