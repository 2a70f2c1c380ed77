find_package(GTest REQUIRED)

# Stands in for NVIDIA's library, under its name.
add_library(fake_nvml SHARED harness/fake_nvml.cc)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake-nvml)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cc)
muster_program(unit_tests SOURCES ${sources} USES agent controller ctl_parts keeper GTest::gmock_main)
# Optimising tests only makes them slower to build.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
