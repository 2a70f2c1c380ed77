// The controller's state machine: events and the time go in, and Effects come out.
//
// It does no I/O and reads no clock, so a test can drive it exactly. It belongs to one thread.
// What a host sends is never trusted to make sense: what does not is ignored.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "common/base/random.h"
#include "controller/cluster/deadlines.h"
#include "controller/cluster/drain_cap.h"
#include "controller/cluster/effects.h"
#include "controller/cluster/host.h"
#include "controller/cluster/job.h"
#include "controller/cluster/job_status.h"
#include "controller/cluster/placer.h"

namespace muster {

inline constexpr size_t kMaxWaitingJobsPerUser = 10'000;
// How many submits are remembered, to recognise one that is repeated.
inline constexpr size_t kRememberedRequests = 10'000;

// What a controller starts from.
struct StoredState {
  struct Request {
    std::string user;
    std::string request_id;
    uint64_t job_id = 0;
  };

  std::vector<v1::HostRecord> hosts;
  std::vector<v1::JobRecord> active_jobs;
  // Oldest first.
  std::vector<Request> requests;
  uint64_t last_job_id = 0;
  // It is a backup, on which no controller has yet run.
  bool restored = false;
};

// The refusal of a job for that reason.
absl::Status CannotStore(absl::string_view trouble);

class Cluster {
 public:
  struct Settings {
    absl::Duration host_timeout = absl::Seconds(10);
    absl::Duration hang_warning = absl::Minutes(10);
    DrainCap drain_cap;
    std::function<std::string()> new_attempt_id = [] { return RandomHex(12); };
  };

  Cluster(Settings settings, StoredState stored, absl::Time now);

  // What users ask. The spec has been checked, and has its defaults.
  absl::StatusOr<uint64_t> Submit(const std::string& user, const std::string& request_id,
                                  v1::JobSpec spec, absl::Time now);
  // Where the job would run now or, failing that, once hosts are free and back.
  absl::StatusOr<std::vector<v1::Assignment>> Preview(const std::string& user,
                                                      v1::JobSpec spec) const;
  void Cancel(uint64_t job_id, const std::string& by, bool skip_grace, absl::Time now);
  // Returns the job's hosts that are out of touch, and so miss the signal.
  absl::StatusOr<std::vector<std::string>> Signal(uint64_t job_id, int signal);
  absl::Status RemoveHost(const std::string& name, absl::Time now);
  // An empty reason undrains it, and dismisses its defects too.
  void Drain(const std::string& name, std::string reason);
  // Stops what hosts run under this id with no record here, and returns those hosts.
  std::vector<std::string> StopStrays(uint64_t job_id, absl::Duration grace,
                                      const std::string& only_attempt = "");

  // While there is a reason why nothing can be stored, no job is accepted or placed.
  void SetTrouble(std::string trouble) { trouble_ = std::move(trouble); }

  // Refuses an agent that runs from a copy of the state folder of one that has jobs.
  absl::Status CheckNotTwin(const std::string& name, const v1::HostInfo& info) const;

  // Shows why the host's agent was turned away. Returns whether that is news.
  bool NoteRefusal(const std::string& name, const std::string& why);

  // What hosts say. All but the first are for a host that is connected.
  void OnHello(const std::string& name, const v1::Hello& hello, absl::Time now);
  void OnMessage(const std::string& name, const v1::AgentMessage& message, absl::Time now);
  void OnDisconnected(const std::string& name, absl::Time now);

  // Call at NextDeadline at the latest. A late call tells that the controller was paused.
  void OnTime(absl::Time now);
  absl::Time NextDeadline() const;

  // Starts whichever waiting jobs now can, and returns all that is to be done since the last call.
  Effects TakeEffects(absl::Time now);
  // Drops an ended job, once its record can be read from the store.
  void Evict(uint64_t job_id);

  absl::Duration heartbeat_interval() const { return settings_.host_timeout / 5; }
  uint64_t last_job_id() const { return last_job_id_; }
  const Hosts& hosts() const { return hosts_; }
  // The active ones, and those not yet evicted.
  const std::map<uint64_t, Job>& jobs() const { return jobs_; }
  struct Part {
    const v1::JobRecord* job;
    const v1::JobHost* host;
  };
  // Nothing unless that attempt is under way, and the host has a part in it.
  std::optional<Part> PartOf(const std::string& host, const std::string& attempt_id) const;
  v1::JobStatus Describe(const v1::JobRecord& job, Detail detail, absl::Time now) const;
  // The same as summaries, and cheaper than one by one.
  std::vector<v1::JobStatus> Summarize(const std::vector<const v1::JobRecord*>& jobs,
                                       absl::Time now) const;

 private:
  v1::JobStatus Describe(const v1::JobRecord& job, Detail detail, absl::Time now,
                         Placer::Explanations& known) const;
  void Remember(StoredState::Request request);
  uint64_t AddJob(const std::string& user, const std::string& request_id, v1::JobSpec spec,
                  absl::Time now);
  void Enqueue(const Job& job);
  void Schedule(absl::Time now);
  void Start(Job& job, std::vector<v1::JobHost> placed, absl::Time now);
  void TakeLeases(const Job& job);
  void ReleaseLeases(const Job& job);
  // Follows every event that reaches a job.
  void Settle(Job& job, absl::Time now);

  // Follows every change to a host that is stored, or that bears on which jobs can start.
  void OnHostChanged(const Host& host);
  void UpdateInfo(Host& host, v1::HostInfo info);
  void NoteFailedHealthChecks(const Job& job);
  void AddDefect(Host& host, v1::Defect defect);
  void ClearDefect(Host& host, v1::Defect::Kind kind);
  void ApplyDrainCap();

  void OnForeignGpuUse(const Host& host, const v1::ForeignGpuUse& use, absl::Time now);
  void OnGpuEvent(Host& host, const v1::GpuEvent& event, absl::Time now);
  void OnInspection(const Host& host, const v1::Inspection& inspection, absl::Time now);
  void OnReport(Host& host, const v1::AttemptReport& report, absl::Time now);
  void OnUnwantedAttempt(Host& host, const v1::AttemptReport& report);
  void AddStray(Host& host, const v1::AttemptReport& report);
  void StopLease(Host& host, const std::string& attempt_id, absl::Duration grace);
  void OnPort(const Host& host, const v1::PortReport& port, absl::Time now);
  void DeclareLost(Host& host, absl::Time now);
  absl::Duration SilenceAllowance() const;
  absl::Duration ReconnectAllowance() const;

  const Settings settings_;
  Hosts hosts_;
  PortLeases ports_;
  std::map<uint64_t, Job> jobs_;
  uint64_t last_job_id_;
  Deadlines<std::string> host_deadlines_;
  Deadlines<uint64_t> job_deadlines_;
  const absl::Time start_time_;
  absl::Time last_tick_;
  // After a start, the handshakes of hosts that are still coming back can hold up the heartbeats of
  // those that are.
  absl::Time no_loss_before_ = absl::InfinitePast();

  // Stray attempts in which something has failed, for their hosts that have yet to connect.
  std::set<std::string> failed_strays_;

  // The hosts whose defects have not drained them, in the order in which they will.
  std::deque<std::string> held_back_drains_;

  std::string trouble_;
  std::set<uint64_t> queue_;
  // Restarts and notices, which go before the queue.
  std::set<uint64_t> urgent_;
  absl::flat_hash_map<std::string, size_t> waiting_by_user_;
  Placer placer_{hosts_, ports_};
  // Something was freed, or a host changed, so every waiting job is to be offered again.
  bool reconsider_ = true;
  // The placer has been offered the queue up to this job.
  uint64_t offered_through_ = 0;

  absl::flat_hash_map<std::pair<std::string, std::string>, uint64_t> job_of_request_;
  std::deque<StoredState::Request> requests_;

  std::vector<HostOrder> orders_;
  std::set<uint64_t> changed_jobs_;
  std::set<std::string> changed_hosts_;
  uint64_t stored_last_job_id_;
};

}  // namespace muster
