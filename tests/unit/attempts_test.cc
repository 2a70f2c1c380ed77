// The agent's decisions, and what it finds on its host.
#include "agent/attempts/attempts.h"

#include "agent/devices/discovery.h"
#include "common/job/plan.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

using testing::ElementsAre;

class RecordingMachine : public Machine {
 public:
  v1::PortReport FindPort(uint32_t /*wanted*/) override { return {}; }
  absl::Status StartKeeper(const std::string& /*id*/, const v1::Assignment& /*part*/) override {
    deeds.emplace_back("start keeper");
    return absl::OkStatus();
  }
  void TellKeeper(const v1::Order& /*order*/) override { deeds.emplace_back("tell keeper"); }
  void Sweep(const std::string& /*id*/) override { deeds.emplace_back("sweep"); }
  void Discard(const std::string& /*id*/) override { deeds.emplace_back("discard"); }
  void TellController(const v1::AgentMessage& message) override {
    deeds.push_back(v1::AttemptReport::Phase_Name(message.report().phase()));
  }

  std::vector<std::string> deeds;
};

class AttemptsTest : public testing::Test {
 protected:
  void Order(const std::string& kind) {
    attempts_.OnOrder(FromText<v1::Order>("attempt_id: '1' " + kind + " {}"));
  }

  RecordingMachine machine_;
  Attempts attempts_{machine_};
};

TEST_F(AttemptsTest, ARepeatedPrepareStartsOneKeeper) {
  Order("prepare");
  Order("prepare");
  EXPECT_THAT(machine_.deeds, ElementsAre("start keeper"));
}

TEST_F(AttemptsTest, AStopThatOvertakesThePrepareCancelsIt) {
  for (const char* kind : {"stop", "prepare", "start", "forget"}) Order(kind);
  EXPECT_THAT(machine_.deeds, ElementsAre("FINISHED", "discard"));
}

TEST_F(AttemptsTest, WithItsKeeperDeadAnAttemptFinishesOnlyOnceSwept) {
  Order("prepare");
  attempts_.OnKeeperGone("1", std::nullopt);
  attempts_.OnSwept("1", {42});
  attempts_.OnSwept("1", {});
  EXPECT_THAT(machine_.deeds,
              ElementsAre("start keeper", "STOPPING", "sweep", "STOPPING", "FINISHED"));
}

TEST_F(AttemptsTest, AnAttemptThatIsForgottenBeforeItsEndIsKnownStillReportsItsEnd) {
  attempts_.Adopt(FromText<v1::StartRecord>("attempt_id: '1'"), /*host_restarted=*/false);
  Order("forget");
  attempts_.OnKeeperGone("1", FromText<v1::AttemptReport>("phase: FINISHED"));
  EXPECT_THAT(machine_.deeds, ElementsAre("PREPARING", "FINISHED", "discard"));
}

TEST_F(AttemptsTest, AnAttemptFromAnotherBootHasFailed) {
  attempts_.Adopt(FromText<v1::StartRecord>("attempt_id: '1'"), /*host_restarted=*/true);
  attempts_.OnKeeperGone("1", std::nullopt);
  EXPECT_EQ(attempts_.Reports()[0].fault().message(), "the host restarted");
}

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

}  // namespace
}  // namespace muster
