// Placement over random clusters and queues. A failure names its seed.

#include <random>

#include "absl/strings/str_cat.h"

#include "common/job/job_spec.h"
#include "controller/cluster/cluster.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

class RandomCluster {
 public:
  explicit RandomCluster(int seed) : random_(seed) {
    for (int i = Below(6); i >= 0; --i) {
      v1::Hello hello;
      hello.mutable_info()->set_address(absl::StrCat("10.0.0.", i));
      const std::string model = Below(4) == 0 ? "old" : "new";
      for (int gpu = Below(3) == 0 ? Below(5) : 4; gpu > 0; --gpu) {
        v1::Device& device = *hello.mutable_info()->add_devices();
        device.set_id(absl::StrCat(gpu - 1));
        device.set_model(model);
      }
      cluster_.OnHello(absl::StrCat("h", i), hello, now_);
    }
  }

  int Below(size_t bound) { return static_cast<int>(random_() % bound); }

  void SubmitAny() {
    v1::JobSpec spec;
    spec.set_launcher("torch");
    if (Below(3) == 0) {
      for (const auto& [name, host] : cluster_.hosts()) {
        if (Below(2) == 0) spec.add_hosts()->set_name(name);
      }
      std::ranges::shuffle(spec.mutable_hosts()->pointer_begin(),
                           spec.mutable_hosts()->pointer_end(), random_);
    }
    if (spec.hosts().empty()) spec.set_host_count(1 + Below(4));
    if (Below(2) == 0) {
      spec.mutable_gpus()->set_count(Below(5));
    } else if (Below(2) == 0) {
      for (const char* id : {"2", "0"}) spec.mutable_gpus()->mutable_ids()->add_ids(id);
    }
    if (Below(5) == 0) spec.set_master_port(29'500);
    FillDefaults(spec);
    // Some can never start, and are refused.
    cluster_.Submit("ada", "", spec, now_).IgnoreError();
    cluster_.TakeEffects(now_);
  }

  void End(uint64_t id) {
    cluster_.Cancel(id, "ada", /*skip_grace=*/true, now_);
    cluster_.TakeEffects(now_);
    cluster_.Evict(id);
  }

  std::vector<uint64_t> Jobs(bool placed) const {
    std::vector<uint64_t> ids;
    for (const auto& [id, job] : cluster_.jobs()) {
      if (job.placed() == placed) ids.push_back(id);
    }
    return ids;
  }

  void CheckPlacedJobs() const {
    std::set<std::string> taken;
    for (const uint64_t id : Jobs(/*placed=*/true)) {
      const Job& job = cluster_.jobs().at(id);
      const v1::JobSpec& spec = job.record().spec();
      const auto& assignments = job.attempt().assignments();
      ASSERT_EQ(assignments.size(), HostCount(spec));
      EXPECT_TRUE(spec.master_port() == 0 ||
                  taken.insert(assignments[0].host().name() + " port").second);
      uint32_t next_rank = 0;
      for (const v1::AssignmentRecord& assignment : assignments) {
        EXPECT_EQ(assignment.host().first_rank(), next_rank);
        next_rank += assignment.host().rank_count();
        EXPECT_TRUE(taken.insert(absl::StrCat(assignment.host().name(), " job ", id)).second);
        CheckAssignment(spec, assignment.host(), assignments[0].host(), taken);
      }
    }
  }

 private:
  void CheckAssignment(const v1::JobSpec& spec, const v1::JobHost& part, const v1::JobHost& first,
                       std::set<std::string>& taken) const {
    const Host& host = cluster_.hosts().at(part.name());
    if (spec.gpus().has_ids()) {
      EXPECT_THAT(part.gpu_ids(), testing::ElementsAre("2", "0"));
    } else {
      EXPECT_EQ(part.gpu_ids_size(), spec.has_gpus() ? spec.gpus().count() : host.GpuIds().size());
    }
    for (const std::string& gpu : part.gpu_ids()) {
      EXPECT_THAT(host.GpuIds(), testing::Contains(gpu));
      EXPECT_TRUE(taken.insert(absl::StrCat(part.name(), " gpu ", gpu)).second);
    }
    if (!spec.hosts().empty()) {
      EXPECT_EQ(part.name(), spec.hosts(static_cast<int>(part.machine_rank())).name());
    } else if (!part.gpu_ids().empty()) {
      const v1::HostInfo& master = cluster_.hosts().at(first.name()).info;
      EXPECT_EQ(host.info.devices_size(), master.devices_size());
      EXPECT_EQ(host.info.devices(0).model(), master.devices(0).model());
    }
  }

  std::mt19937 random_;
  const absl::Time now_ = absl::UnixEpoch();
  int attempts_ = 0;
  Cluster cluster_{{.new_attempt_id = [this] { return absl::StrCat(++attempts_); }}, {}, now_};
};

TEST(PlacementPropertyTest, EachJobGetsExactlyWhatItAskedForAndNothingIsShared) {
  for (int seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomCluster cluster(seed);
    for (int step = 0; step < 40; ++step) {
      const std::vector<uint64_t> jobs = cluster.Jobs(/*placed=*/cluster.Below(5) > 0);
      if (jobs.empty() || cluster.Below(5) < 3) {
        cluster.SubmitAny();
      } else {
        cluster.End(jobs[cluster.Below(jobs.size())]);
      }
      cluster.CheckPlacedJobs();
    }
  }
}

// Jobs end in the order that they started, and newcomers never stop arriving.
TEST(PlacementPropertyTest, LaterJobsNeverStarveTheFirstInLine) {
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    RandomCluster cluster(seed);
    for (int i = 0; i < 10; ++i) cluster.SubmitAny();
    if (cluster.Jobs(/*placed=*/false).empty()) continue;
    const uint64_t first = cluster.Jobs(/*placed=*/false).front();
    for (const uint64_t id : cluster.Jobs(/*placed=*/true)) {
      cluster.End(id);
      for (int i = 0; i < 3; ++i) cluster.SubmitAny();
    }
    EXPECT_THAT(cluster.Jobs(/*placed=*/true), testing::Contains(first));
  }
}

}  // namespace
}  // namespace muster
