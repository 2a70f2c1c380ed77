find_package(GTest REQUIRED)

# Stands in for NVIDIA's library, under its name.
add_library(fake_nvml SHARED harness/fake_nvml.cc)
set_target_properties(fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fake-nvml)
target_compile_options(fake_nvml PRIVATE -fno-sanitize=all)
# If it exported libstdc++'s symbols, dlclose could not unload it.
target_link_options(fake_nvml PRIVATE -fno-sanitize=all -Wl,--exclude-libs,ALL)

# muster-keeper is linked statically, so libfaketime cannot reach it.
muster_program(preloadable_keeper SOURCES ../agent/keeper/main.cc USES keeper keeper_stand_ins)

muster_library(fuzz_targets SOURCES fuzz/targets.cc USES blame job_file keeper_insight keeper_script keeper_stand_ins logs log_store)
muster_library(fuzz_entry SOURCES fuzz/entry.cc USES fuzz_targets)
if(MUSTER_SANITIZE MATCHES fuzzer)
  muster_program(fuzzer SOURCES $<TARGET_OBJECTS:fuzz_entry> USES fuzz_targets -fsanitize=fuzzer)
endif()

muster_program(unit_tests FOLDER unit USES devices fuzz_targets keeper_checkpoints machine monitoring visit GTest::gmock_main)
target_compile_definitions(unit_tests PRIVATE MUSTER_SOURCE="${PROJECT_SOURCE_DIR}")
# Optimising tests only makes them slower to build.
get_target_property(sources unit_tests SOURCES)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

muster_program(simulation FOLDER simulation SOURCES simulation/main.cc
  USES attempts cluster input keeper_supervisor)

add_subdirectory(bench EXCLUDE_FROM_ALL)
