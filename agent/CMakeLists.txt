add_subdirectory(keeper)

# The decisions, with no I/O.
muster_library(attempts SOURCES attempts.cc USES common_base)

muster_library(agent
  SOURCES controller_link.cc disk_monitor.cc keeper_process.cc local_machine.cc
    log_shipper.cc ports.cc interface_choice.cc settings.cc spool_reader.cc sweep.cc upload_fetch.cc
    devices/gpu_monitor.cc devices/discovery.cc devices/gpu_events.cc devices/nvml.cc
  USES attempts common_rpc keeper_access)

muster_program(muster-agent SOURCES main.cc USES agent)
