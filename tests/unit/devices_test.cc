// How GPUs are found, and what a rank's variables say of them and of the job.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "agent/devices/discovery.h"
#include "common/job/plan.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

Environment EnvironmentFor(v1::Vendor vendor) {
  auto assignment = FromText<v1::Assignment>("host { gpu_ids: ['10', '2'] rank_count: 1 }");
  assignment.set_vendor(vendor);
  const v1::Plan plan = MakePlan(assignment, v1::Account(), absl::UnixEpoch());
  return LaunchEnvironment({{"CUDA_VISIBLE_DEVICES", "stale"}}, plan, plan.launch());
}

TEST(DevicesTest, AmdGpusAreTheNodesThatHaveADeviceFile) {
  const TempFolder root;
  const std::string nodes = "sys/class/kfd/kfd/topology/nodes/";
  root.Write("dev/kfd", "");
  root.Write("dev/dri/renderD129", "");
  root.Write(nodes + "0/properties", "simd_count 0\ndrm_render_minor 0\n");
  root.Write(nodes + "1/properties", "simd_count 1216\ndrm_render_minor 128\n");
  root.Write(nodes + "2/properties", "simd_count 1216\ndrm_render_minor 129\nunique_id 4660\n");
  root.Write("sys/class/drm/renderD129/device/product_name", "AMD Instinct MI300X\n");
  EXPECT_EQ(ToText(DiscoverDevices(Nvml(), root.path(), {})),
            R"(devices { id: "0" model: "AMD Instinct MI300X" } vendor: AMD)");
  for (const auto& [uuid, count] : {std::pair("GPU-0000000000001234", 1), std::pair("GPU-9", 0)}) {
    const Environment env = {{"ROCR_VISIBLE_DEVICES", uuid}};
    EXPECT_EQ(DiscoverDevices(Nvml(), root.path(), env).devices_size(), count);
  }
  EXPECT_EQ(EnvironmentFor(v1::AMD)["ROCR_VISIBLE_DEVICES"], "10,2");
  EXPECT_FALSE(EnvironmentFor(v1::AMD).contains("CUDA_VISIBLE_DEVICES"));
}

Environment EnvironmentOfRank(const std::string& fields) {
  const auto assignment =
      FromText<v1::Assignment>("host { gpu_ids: ['2', '3'] rank_count: 1 }" + fields);
  const v1::Plan plan =
      MakePlan(assignment, FromText<v1::Account>("home: '/h'"), absl::UnixEpoch());
  Environment prepared;
  Apply(plan.base_env(), prepared);
  return LaunchEnvironment(prepared, plan, plan.launch());
}

TEST(PlanTest, HipDoesNotChooseAgainAmongTheChosenGpus) {
  const auto with = [](const std::string& ids) {
    return EnvironmentOfRank("vendor: AMD spec { env { name: 'HIP_VISIBLE_DEVICES' value: '" + ids +
                             "' } }");
  };
  EXPECT_EQ(with("2,3")["HIP_VISIBLE_DEVICES"], "0,1");
  EXPECT_EQ(with("1")["HIP_VISIBLE_DEVICES"], "1");
}

TEST(PlanTest, TheJobsOwnCountsOutlastAReplacedLauncher) {
  const std::string spec = "spec { launch { prepare: 'true' } env { name: 'NNODES' value: '2' } }";
  EXPECT_EQ(EnvironmentOfRank(spec)["NNODES"], "2");
}

TEST(PlanTest, AScriptIsToldItsFolderInFull) {
  EXPECT_EQ(EnvironmentOfRank("spec { launcher: 'head' workdir: '~/x' }")["SLURM_SUBMIT_DIR"],
            "/h/x");
}

TEST(DevicesTest, AscendDevicesAreNumberedFromZeroAndListedInRisingOrder) {
  const TempFolder root;
  for (const char* name : {"davinci4", "davinci5", "davinci_manager"}) {
    root.Write(std::string("dev/") + name, "");
  }
  EXPECT_EQ(DiscoverDevices(Nvml(), root.path(), {}).devices_size(), 2);
  EXPECT_EQ(ToText(DiscoverDevices(Nvml(), root.path(), {{"ASCEND_RT_VISIBLE_DEVICES", "1"}})),
            R"(devices { id: "1" model: "Ascend NPU" } vendor: ASCEND)");
  EXPECT_EQ(EnvironmentFor(v1::ASCEND)["ASCEND_RT_VISIBLE_DEVICES"], "2,10");
}

TEST(DevicesTest, IntegratedGraphicsDoNotStandInForACardWhoseDriverIsNotLoaded) {
  const std::filesystem::path build = std::filesystem::canonical("/proc/self/exe").parent_path();
  // Nvml then finds it under the real one's name.
  void* fake = dlopen((build / "../fake-nvml/libnvidia-ml.so.1").c_str(), RTLD_NOW);
  if (fake == nullptr) GTEST_SKIP() << "the stand-in for NVML is not beside this program";
  const TempFolder root;
  setenv("FAKE_NVML", root.Write("gpus", "unloaded").c_str(), 1);
  root.Write("dev/kfd", "");
  root.Write("dev/dri/renderD128", "");
  root.Write("sys/class/kfd/kfd/topology/nodes/1/properties",
             "simd_count 4\ndrm_render_minor 128\n");
  Nvml nvml;
  nvml.Open();
  dlclose(fake);
  EXPECT_EQ(DiscoverDevices(nvml, root.path(), {}).vendor(), v1::AMD);
  root.Write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
  root.Write("sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n");
  const v1::HostInfo info = DiscoverDevices(nvml, root.path(), {});
  EXPECT_THAT(info.devices(), testing::IsEmpty());
  EXPECT_THAT(info.device_trouble(), testing::HasSubstr("cannot list the GPUs"));
}

}  // namespace
}  // namespace muster
