# What the agent shares.
muster_library(keeper_access SOURCES cgroup.cc message_socket.cc USES common_base)

muster_library(keeper
  SOURCES agent_channel.cc dump_folder.cc inspector.cc keeper.cc oom_watch.cc output.cc
    preparation.cc process_tree.cc spawn.cc spool_writer.cc step.cc tail.cc teardown.cc unpack.cc
    use_meter.cc
  USES keeper_access deps::archive)

muster_program(muster-keeper SOURCES main.cc USES keeper)
# With no shared library to load or to map, it starts and forks in less time. After
# -static-libstdc++, GCC would go back to shared ones.
if(NOT MUSTER_SANITIZE)
  get_target_property(options muster-keeper LINK_OPTIONS)
  list(TRANSFORM options REPLACE "^-static-libstdc.*" -static-pie)
  set_target_properties(muster-keeper PROPERTIES LINK_OPTIONS "${options}")
endif()
