# It links no gRPC, TLS or YAML.
muster_library(keeper FOLDER . USES job deps::archive)

muster_program(muster-keeper SOURCES main.cc USES keeper)
# With no shared library to load or to map, it starts and forks in less time. After
# -static-libstdc++, GCC would go back to shared ones.
if(NOT MUSTER_SANITIZE)
  get_target_property(options muster-keeper LINK_OPTIONS)
  list(TRANSFORM options REPLACE "^-static-libstdc.*" -static-pie)
  set_target_properties(muster-keeper PROPERTIES LINK_OPTIONS "${options}")
endif()
