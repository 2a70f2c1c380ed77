muster_library(keeper_socket SOURCES message_socket.cc USES common_base)

muster_library(keeper
  SOURCES agent_channel.cc dump_folder.cc inspector.cc keeper.cc oom_watch.cc output.cc
    preparation.cc process_tree.cc spawn.cc spool_writer.cc step.cc tail.cc teardown.cc
  USES keeper_socket)

muster_program(muster-keeper SOURCES main.cc USES keeper)
