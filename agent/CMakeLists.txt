add_subdirectory(keeper)

muster_library(agent
  SOURCES attempts.cc controller_link.cc keeper_process.cc local_machine.cc log_shipper.cc ports.cc
    interfaces.cc settings.cc spool_reader.cc sweep.cc
    devices/busy_monitor.cc devices/discovery.cc devices/nvml.cc
  USES common_rpc keeper_socket)

muster_program(muster-agent SOURCES main.cc USES agent)
