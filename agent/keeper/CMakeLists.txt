muster_embed(container/*.sh hook/*.sh preparation/*.sh)

# The keeper links no gRPC, TLS or YAML.
muster_library(keeper_supervisor FOLDER supervisor USES base)
muster_library(keeper_channel FOLDER channel USES os)
muster_library(keeper_process FOLDER process USES job)
muster_library(keeper_output FOLDER output USES keeper_process)
muster_library(keeper_evidence FOLDER evidence USES keeper_output)
muster_library(keeper_container FOLDER container USES keeper_process)
muster_library(keeper_preparation FOLDER preparation USES archives keeper_container keeper_output)
muster_library(keeper_services FOLDER services USES keeper_output)
muster_library(keeper_stand_ins FOLDER stand_ins USES keeper_process stream)
muster_library(keeper_hook FOLDER hook USES hook_files job keeper_channel)
muster_library(keeper_insight FOLDER insight USES keeper_hook keeper_process)
muster_library(keeper_script FOLDER script USES keeper_hook keeper_output keeper_supervisor stream)
muster_library(keeper_checkpoints FOLDER checkpoints USES os)
muster_library(keeper_standby FOLDER standby USES keeper_container keeper_hook keeper_process)
muster_library(keeper_visit FOLDER visit USES archives keeper_hook keeper_process stream)
muster_library(keeper FOLDER runtime USES keeper_channel keeper_checkpoints keeper_evidence
  keeper_insight keeper_preparation keeper_script keeper_services keeper_standby keeper_visit)

muster_program(muster-keeper SOURCES main.cc USES keeper keeper_stand_ins)
# With no shared library to load or to map, it starts and forks in less time. The option
# replaces -static-libstdc++, after which GCC would go back to linking shared libraries.
if(NOT MUSTER_SANITIZE AND NOT MUSTER_TOOLCHAIN_PREFIX)
  get_target_property(options muster-keeper LINK_OPTIONS)
  list(TRANSFORM options REPLACE "^-static-libstdc.*" -static-pie)
  set_target_properties(muster-keeper PROPERTIES LINK_OPTIONS "${options}")
endif()
