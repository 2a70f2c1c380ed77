add_subdirectory(keeper)

muster_library(attempts FOLDER attempts USES base)
muster_library(devices FOLDER devices USES attempts job)
muster_library(link FOLDER link USES job rpc)
muster_library(machine FOLDER machine USES attempts keeper_channel keeper_preparation link)
muster_program(muster-agent FOLDER . SOURCES main.cc USES devices machine)
