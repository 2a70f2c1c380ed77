// The controller's state machine, driven as scenarios that account for every order.
#include "controller/cluster/cluster.h"

#include <memory>

#include "absl/strings/str_cat.h"

#include "common/job/job_spec.h"
#include "tests/simulation/stored_records.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class ClusterTest : public testing::Test {
 protected:
  ClusterTest() {
    Restart();
    for (const char* host : {"a", "b"}) Hello(host);
  }

  // From what has been stored.
  void Restart() {
    StoredState state{.last_job_id = stored_.last_job_id};
    for (const auto& [name, host] : stored_.hosts) {
      if (host) state.hosts.push_back(*host);
    }
    for (const auto& [id, job] : stored_.jobs) {
      state.requests.push_back({.user = job.user(), .request_id = job.request_id(), .job_id = id});
      if (!HasEnded(job.state())) state.active_jobs.push_back(job);
    }
    const auto new_id = [this] { return absl::StrCat(++attempts_); };
    cluster_ = std::make_unique<Cluster>(Cluster::Settings{.new_attempt_id = new_id}, state, now_);
  }

  void Hello(const std::string& host, const std::string& more = "") {
    cluster_->OnHello(
        host, FromText<v1::Hello>("info { address: '" + host + "' devices { id: '0' } }" + more),
        now_);
  }
  void Say(const std::string& host, const std::string& message) {
    cluster_->OnMessage(host, FromText<v1::AgentMessage>(message), now_);
  }
  void Report(const std::string& host, const std::string& fields) {
    Say(host, "report { attempt_id: '1' " + fields + " }");
  }
  void Finish(const std::string& host, const std::string& exit) {
    Report(host, absl::StrCat("phase: FINISHED output_delivered: true ranks { rank: ",
                              host == "a" ? 0 : 1, " exit { ", exit, " } }"));
  }

  absl::StatusOr<uint64_t> Submit(const std::string& fields, const std::string& request_id = "") {
    auto spec = FromText<v1::JobSpec>("command { shell: 'x' } " + fields);
    FillDefaults(spec);
    return cluster_->Submit("ada", request_id, spec, now_);
  }

  // Stores the changes, and returns the orders as "host kind".
  std::vector<std::string> Orders() {
    const Effects effects = cluster_->TakeEffects(now_);
    for (const auto& [id, change] : effects.changes.jobs) Apply(change, stored_.jobs[id]);
    for (const auto& [name, host] : effects.changes.hosts) stored_.hosts[name] = host;
    stored_.last_job_id = std::max(stored_.last_job_id, effects.changes.last_job_id);
    std::vector<std::string> orders;
    orders.reserve(effects.orders.size());
    for (const auto& [host, order, preempts] : effects.orders) {
      orders.push_back(absl::StrCat(
          host, " ", v1::Order::descriptor()->FindFieldByNumber(order.kind_case())->name()));
    }
    return orders;
  }

  void PrepareJob(const std::string& fields = "") {
    ASSERT_TRUE(Submit("host_count: 2 " + fields).ok());
    ASSERT_THAT(Orders(), ElementsAre("a find_port"));
    Say("a", "port { attempt_id: '1' port: 20000 }");
    ASSERT_THAT(Orders(), ElementsAre("a prepare", "b prepare"));
  }

  void StartJob(const std::string& fields = "") {
    PrepareJob(fields);
    Report("a", "phase: PREPARED");
    ASSERT_THAT(Orders(), IsEmpty());
    Report("b", "phase: PREPARED");
    ASSERT_THAT(Orders(), ElementsAre("a start", "b start"));
    Report("a", "phase: RUNNING ranks { rank: 0 }");
    Report("b", "phase: RUNNING ranks { rank: 1 }");
    ASSERT_THAT(Orders(), IsEmpty());
    ASSERT_EQ(Status().state(), v1::JobStatus::RUNNING);
  }

  // With heartbeats from these hosts.
  void Pass(absl::Duration duration, const std::vector<std::string>& alive = {"a", "b"}) {
    for (const absl::Time end = now_ + duration; now_ < end;) {
      now_ += absl::Milliseconds(500);
      for (const std::string& host : alive) Say(host, "heartbeat {}");
      cluster_->OnTime(now_);
    }
  }

  v1::JobStatus Status(uint64_t id = 1) const {
    return cluster_->Describe(cluster_->jobs().at(id).record(), Detail::kFull, now_);
  }
  v1::HostStatus Host(const std::string& name) const {
    return cluster_->hosts().at(name).ToStatus();
  }

  absl::Time now_ = absl::FromUnixSeconds(1'000'000);
  int attempts_ = 0;
  StoredRecords stored_;
  std::unique_ptr<Cluster> cluster_;
};

TEST_F(ClusterTest, AJobEndsOnlyOnceItsOutputHasArrived) {
  StartJob();
  Finish("a", "");
  Report("b", "phase: FINISHED ranks { rank: 1 exit {} }");
  EXPECT_EQ(Status().state(), v1::JobStatus::RUNNING);
  Finish("b", "");
  EXPECT_EQ(Status().state(), v1::JobStatus::SUCCEEDED);
  EXPECT_THAT(Orders(), ElementsAre("a forget", "b forget"));
}

TEST_F(ClusterTest, OutputThatNeverArrivesIsNoted) {
  StartJob();
  Finish("a", "");
  Report("b", "phase: FINISHED ranks { rank: 1 exit {} }");
  Pass(absl::Seconds(61));
  EXPECT_EQ(Status().state(), v1::JobStatus::SUCCEEDED);
  EXPECT_THAT(Status().notes(), ElementsAre(HasSubstr("Some output from b")));
}

TEST_F(ClusterTest, AFailureStopsEveryHostAtOnceAndACancelDoesNotHideIt) {
  StartJob();
  Report("b", "phase: RUNNING ranks { rank: 1 exit { code: 3 } }");
  EXPECT_THAT(Orders(), ElementsAre("a stop", "b stop"));
  cluster_->Cancel(1, "ada", /*skip_grace=*/false, now_);
  Finish("a", "code: 9 stop_reason: STOP_SIGNAL");
  Finish("b", "code: 3");
  EXPECT_EQ(Status().state(), v1::JobStatus::FAILED);
  EXPECT_EQ(Status().exit_code(), 3);
}

TEST_F(ClusterTest, ASymptomWaitsTwoSecondsForItsCause) {
  StartJob();
  Report(
      "b",
      "phase: RUNNING ranks { rank: 1 exit { code: 1 last_output: 'Connection closed by peer' } }");
  Pass(absl::Milliseconds(1500));
  EXPECT_THAT(Orders(), IsEmpty());
  Pass(absl::Milliseconds(500));
  EXPECT_THAT(Orders(), ElementsAre("a stop", "b stop"));
  Finish("a", "signal: 9");
  EXPECT_EQ(Status().cause().rank(), 0);
}

TEST_F(ClusterTest, ASilentHostEndsTheJobAndKeepsItsGpuUntilItReportsItEmpty) {
  StartJob();
  // The timeout runs from when its next heartbeat was due.
  Pass(absl::Seconds(11), {"a"});
  EXPECT_THAT(Orders(), IsEmpty());
  Pass(absl::Seconds(1), {"a"});
  EXPECT_THAT(Orders(), testing::Contains("a stop"));
  Finish("a", "signal: 15 stop_reason: STOP_SIGNAL");
  EXPECT_EQ(Status().cause().kind(), v1::Cause::HOST_LOST);
  ASSERT_TRUE(Submit("hosts { name: 'b' }").ok());
  Orders();

  Restart();
  Hello("b", "attempts { attempt_id: '1' phase: RUNNING }");
  EXPECT_THAT(Orders(), ElementsAre("b stop"));
  EXPECT_EQ(Host("b").state(), v1::HostStatus::DRAINED);
  Report("b", "phase: FINISHED");
  EXPECT_THAT(Orders(), ElementsAre("b forget", "b find_port"));
}

TEST_F(ClusterTest, AHostThatHungUpGetsAMinute) {
  StartJob();
  cluster_->registry().OnDisconnected("b", now_);
  Pass(absl::Seconds(59), {"a"});
  EXPECT_EQ(Status().state(), v1::JobStatus::RUNNING);
  Pass(absl::Seconds(1), {"a"});
  EXPECT_EQ(Status().state(), v1::JobStatus::STOPPING);
}

TEST_F(ClusterTest, NoHostIsLostWhileOthersAreStillComingBackAfterAStart) {
  StartJob();
  Restart();
  Hello("a", "attempts { attempt_id: '1' phase: RUNNING ranks { rank: 0 } }");
  Pass(absl::Seconds(10), {});
  Hello("b", "attempts { attempt_id: '1' phase: RUNNING ranks { rank: 1 } }");
  Pass(absl::Seconds(11), {"b"});
  EXPECT_EQ(Status().state(), v1::JobStatus::RUNNING);
  Pass(absl::Seconds(1), {"b"});
  EXPECT_EQ(Status().cause().kind(), v1::Cause::HOST_LOST);
}

TEST_F(ClusterTest, HostsAreNotBlamedForThePauseOfTheController) {
  StartJob();
  now_ += absl::Hours(1);
  cluster_->OnTime(now_);
  EXPECT_THAT(Orders(), IsEmpty());
}

TEST_F(ClusterTest, AfterARestartOnlyWhatIsMissingIsOrdered) {
  PrepareJob();
  Restart();
  Hello("a", "attempts { attempt_id: '1' phase: PREPARED }");
  Hello("b");
  EXPECT_THAT(Orders(), ElementsAre("b prepare"));
}

TEST_F(ClusterTest, AStartedAttemptThatAHostLacksHasFailed) {
  StartJob();
  Hello("b");
  EXPECT_THAT(Orders(), testing::Not(testing::Contains("b prepare")));
  EXPECT_EQ(Status().cause().kind(), v1::Cause::HOST_FAULT);
}

TEST_F(ClusterTest, ProcessesThatWillNotDieDrainTheirHost) {
  StartJob();
  cluster_->Cancel(1, "ada", /*skip_grace=*/true, now_);
  Finish("a", "signal: 9 stop_reason: KILL");
  Report("b", "phase: STOPPING ranks { rank: 1 } survivors: 77");
  EXPECT_EQ(Status().state(), v1::JobStatus::CANCELLED);
  EXPECT_THAT(Host("b").reason(), HasSubstr("SIGKILL does not end (77)"));
  Report("b", "phase: FINISHED");
  EXPECT_EQ(Host("b").state(), v1::HostStatus::READY);
}

TEST_F(ClusterTest, AnUnknownAttemptIsLeftRunningWithItsGpuAndItsId) {
  Hello("a", "attempts { attempt_id: 'ff' job_id: 40 gpu_ids: '0' phase: RUNNING }");
  EXPECT_EQ(*Submit("hosts { name: 'a' }"), 41);
  EXPECT_THAT(Orders(), IsEmpty());
  EXPECT_EQ(Status(41).waiting_for(), "1 GPU on a (in use by job 40)");
}

TEST_F(ClusterTest, AHostCannotSpeakForAnothersRanks) {
  StartJob();
  Report("b", "phase: RUNNING ranks { rank: 0 exit { code: 1 } }");
  EXPECT_THAT(Orders(), IsEmpty());
}

TEST_F(ClusterTest, ARepeatedSubmitMakesOneJobEvenAcrossARestart) {
  EXPECT_EQ(*Submit("", "request"), 1);
  Orders();
  Restart();
  EXPECT_EQ(*Submit("", "request"), 1);
  EXPECT_EQ(*Submit("", "another"), 2);
}

TEST_F(ClusterTest, SecretsAreNotKeptOnceAJobEnds) {
  StartJob("env { name: 'KEY' value: 'hush' secret: true }");
  Finish("a", "");
  Finish("b", "");
  Orders();
  EXPECT_THAT(stored_.jobs[1].SerializeAsString(), testing::Not(HasSubstr("hush")));
}

TEST_F(ClusterTest, ChosenHostsAreAlike) {
  Hello("c");
  cluster_->OnHello("b", FromText<v1::Hello>("info { devices { id: '0' model: 'other' } }"), now_);
  EXPECT_THAT(ErrorOf(Submit("host_count: 3")), HasSubstr("at most 2 are alike"));
  ASSERT_TRUE(Submit("host_count: 2").ok());
  Orders();
  EXPECT_EQ(Status().hosts(1).name(), "c");
}

TEST_F(ClusterTest, AJobKeepsItsClaimsForAQuarterOfAnHourAfterAHostHasGone) {
  cluster_->registry().OnDisconnected("b", now_);
  ASSERT_TRUE(Submit("host_count: 2").ok());
  ASSERT_TRUE(Submit("").ok());
  Pass(absl::Minutes(1), {"a"});
  Orders();
  Pass(absl::Minutes(10), {"a"});
  Restart();
  Hello("a");
  Pass(absl::Minutes(4), {"a"});
  EXPECT_THAT(Orders(), IsEmpty());
  Pass(absl::Minutes(1), {"a"});
  EXPECT_THAT(Orders(), ElementsAre("a find_port"));
  EXPECT_EQ(Status(2).state(), v1::JobStatus::PREPARING);
}

TEST_F(ClusterTest, AJobThatCameAfterAHostHadGoneHoldsNoOneUp) {
  cluster_->registry().Drain("b", "by ada");
  Orders();
  ASSERT_TRUE(Submit("host_count: 2").ok());
  ASSERT_TRUE(Submit("").ok());
  EXPECT_THAT(Orders(), ElementsAre("a find_port"));
}

TEST_F(ClusterTest, ARestartThatLacksAHostGivesUpItsOtherGpusInTheEnd) {
  StartJob("restarts: 1");
  cluster_->registry().Drain("b", "by ada");
  Finish("a", "code: 1");
  Finish("b", "code: 1");
  ASSERT_TRUE(Submit("").ok());
  Orders();
  Pass(absl::Minutes(14));
  EXPECT_THAT(Orders(), IsEmpty());
  Pass(absl::Minutes(1));
  EXPECT_THAT(Orders(), ElementsAre("a find_port"));
}

TEST_F(ClusterTest, ARestartLeavesAHostWhoseGpuHasBeenTaken) {
  StartJob("restarts: 1");
  Hello("c");
  Say("b", "busy { ids: '0' }");
  Finish("a", "code: 1");
  Finish("b", "code: 1");
  EXPECT_THAT(Orders(), testing::Contains("a find_port"));
  EXPECT_EQ(Status().hosts(1).name(), "c");
}

TEST_F(ClusterTest, ARestartThatMayShrinkDoesWithoutATakenHost) {
  StartJob("restarts: 1 min_hosts: 1");
  Say("b", "busy { ids: '0' }");
  Finish("a", "code: 1");
  Finish("b", "code: 1");
  EXPECT_THAT(Orders(), testing::Contains("a find_port"));
  EXPECT_EQ(Status().hosts_size(), 1);
}

TEST_F(ClusterTest, ARestartThatCannotShrinkFurtherWaitsForTheTakenHost) {
  StartJob("restarts: 1 min_hosts: 1");
  cluster_->registry().Drain("a", "by ada");
  Say("b", "busy { ids: '0' }");
  Finish("a", "code: 1");
  Finish("b", "code: 1");
  Orders();
  EXPECT_THAT(Status().waiting_for(), HasSubstr("1 GPU on b"));
}

TEST_F(ClusterTest, ARestartMovesToNoHostWhereItsPortIsTaken) {
  StartJob("restarts: 1 master_port: 20000");
  for (const char* host : {"c", "d"}) Hello(host);
  ASSERT_TRUE(Submit("hosts { name: 'c' } gpus { count: 0 } master_port: 20000").ok());
  ASSERT_TRUE(Submit("hosts { name: 'd' } gpus { count: 0 }").ok());
  Orders();
  Say("a", "busy { ids: '0' }");
  Finish("a", "code: 1");
  Finish("b", "code: 1");
  EXPECT_THAT(Orders(), testing::Contains("d find_port"));
}

TEST_F(ClusterTest, ARestartWithNoHostLeftPrefersItsOwnKind) {
  StartJob("restarts: 1");
  for (const std::string host : {"c", "d", "e", "f"}) {
    const auto hello = absl::StrCat("info { address: '", host, "' devices { id: '0' model: '",
                                    host < "e" ? "other" : "", "' } }");
    cluster_->OnHello(host, FromText<v1::Hello>(hello), now_);
  }
  for (const char* host : {"a", "b"}) cluster_->registry().Drain(host, "by ada");
  Finish("a", "code: 1");
  Finish("b", "code: 1");
  EXPECT_THAT(Orders(), testing::Contains("e find_port"));
}

TEST_F(ClusterTest, AJobClaimsNoHostThatOnlyAnOutsiderCanFree) {
  for (const char* host : {"a", "b"}) {
    const auto hello =
        absl::StrCat("info { address: '", host, "' devices { id: '0' } devices { id: '1' } }");
    cluster_->OnHello(host, FromText<v1::Hello>(hello), now_);
  }
  Say("a", "busy { ids: '0' }");
  for (const std::string job : {"hosts { name: 'b' }", "gpus { count: 2 }", "gpus { count: 1 }"}) {
    ASSERT_TRUE(Submit("launcher: 'torch' " + job).ok());
  }
  EXPECT_THAT(Orders(), testing::UnorderedElementsAre("b find_port", "a find_port"));
  EXPECT_THAT(Status(2).waiting_for(), HasSubstr("2 GPUs on b"));
}

TEST_F(ClusterTest, EveryXidThatCallsForAResetDrains) {
  for (const int xid :
       {46, 48, 62, 64, 79, 95, 109, 110, 119, 120, 136, 140, 143, 150, 151, 155, 156, 158}) {
    Say("a", absl::StrCat("gpu_event { gpu_id: '0' xid: ", xid, " }"));
    EXPECT_EQ(Host("a").state(), v1::HostStatus::DRAINED) << xid;
    cluster_->registry().Drain("a", "");
  }
  for (const int xid : {13, 31, 43, 45, 63, 74, 92, 94, 157}) {
    Say("a", absl::StrCat("gpu_event { gpu_id: '0' xid: ", xid, " }"));
    EXPECT_EQ(Host("a").state(), v1::HostStatus::READY) << xid;
  }
}

TEST_F(ClusterTest, AHostWhoseDrainIsHeldBackIsChosenLast) {
  Hello("c");
  for (const char* host : {"a", "b"}) Say(host, "gpu_event { gpu_id: '0' xid: 79 }");
  ASSERT_TRUE(Submit("").ok());
  ASSERT_TRUE(Submit("").ok());
  EXPECT_THAT(Orders(), ElementsAre("c find_port", "b find_port"));
}

TEST_F(ClusterTest, ACancelWithNoGraceSendsEachHostOneStop) {
  StartJob();
  cluster_->Cancel(1, "ada", /*skip_grace=*/true, now_);
  EXPECT_THAT(Orders(), ElementsAre("a stop", "b stop"));
  EXPECT_EQ(Status().cause().kind(), v1::Cause::CANCELLED);
}

TEST_F(ClusterTest, AChangeStoresOnlyTheAttemptsThatItTouched) {
  ASSERT_TRUE(Submit("restarts: 9").ok());
  for (int attempt = 1; attempt <= 3; ++attempt) {
    ASSERT_THAT(Orders(), testing::Contains("a find_port"));
    Say("a", absl::StrCat("port { attempt_id: '", attempt, "' error: 'fault ", attempt, "' }"));
    Pass(absl::Minutes(1));
  }
  ASSERT_THAT(Orders(), testing::Contains("a find_port"));
  Say("a", "port { attempt_id: '4' port: 20000 }");
  const JobChange change = cluster_->TakeEffects(now_).changes.jobs.at(1);
  EXPECT_THAT(change.job.attempts(), IsEmpty());
  EXPECT_THAT(change.attempts, ElementsAre(testing::Key(3)));
  Apply(change, stored_.jobs[1]);
  EXPECT_EQ(ToText(stored_.jobs[1]), ToText(cluster_->jobs().at(1).record()));
}

TEST_F(ClusterTest, JobsThatStartInOneRoundShareNoPortAndSpreadOut) {
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(Submit("gpus { count: 0 } master_port: 29500").ok());
  EXPECT_THAT(Orders(), ElementsAre("a find_port", "b find_port"));
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(Submit("gpus { count: 0 }").ok());
  EXPECT_THAT(Orders(), ElementsAre("a find_port", "b find_port"));
}

TEST_F(ClusterTest, TheQueueHasALimitForEachUser) {
  for (size_t i = 0; i < kMaxWaitingJobsPerUser; ++i) ASSERT_TRUE(Submit("").ok());
  EXPECT_THAT(ErrorOf(Submit("")), HasSubstr("limit of 10,000"));
}

}  // namespace
}  // namespace muster
