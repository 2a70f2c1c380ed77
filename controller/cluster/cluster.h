// The controller's state machine: events and the time go in, and Effects come out. It admits jobs
// and holds their spares, and otherwise only routes: the HostRegistry knows the hosts, the
// Scheduler places jobs, and each Job and Attempt runs itself.
//
// It does no I/O and reads no clock, so a test can drive it exactly. It belongs to one thread.
// What a host sends is never trusted to make sense: what does not is ignored.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "common/base/random.h"
#include "common/job/queue_keys.h"
#include "controller/cluster/dependencies.h"
#include "controller/cluster/effects.h"
#include "controller/cluster/request_memory.h"
#include "controller/hosts/deadlines.h"
#include "controller/hosts/host_registry.h"
#include "controller/jobs/job.h"
#include "controller/jobs/job_status.h"
#include "controller/scheduler/scheduler.h"

namespace muster {

inline constexpr size_t kMaxWaitingJobsPerUser = 10'000;

// What a controller starts from.
struct StoredState {
  std::vector<v1::HostRecord> hosts;
  std::vector<v1::JobRecord> active_jobs;
  std::vector<v1::UserRecord> users;
  // Oldest first.
  std::vector<RequestMemory::Request> requests;
  uint64_t last_job_id = 0;
  // It is a backup, on which no controller has yet run.
  bool restored = false;
};

// What a submit needs to know beside the job.
struct SubmitContext {
  // An admin's own jobs are under no limit on GPUs or priority.
  bool by_admin = false;
  // How the jobs in `after` ended, as far as the store has them.
  std::map<uint64_t, v1::JobStatus::State> stored_ends;
};

// Returns the error that refuses a job while the disk has that trouble.
absl::Status CannotStore(absl::string_view trouble);

class Cluster {
 public:
  struct Settings {
    absl::Duration host_timeout = absl::Seconds(10);
    absl::Duration hang_warning = absl::Minutes(10);
    DrainCap drain_cap;
    // These two hold for users other than admins. 0 GPUs is no limit.
    uint32_t max_gpus_per_user = 0;
    int max_priority = kMaxPriority;
    std::function<std::string()> new_attempt_id = [] { return RandomHex(12); };
  };

  Cluster(Settings settings, StoredState stored, absl::Time now);

  // What users ask, in cluster_requests.cc. The spec has been checked, and has its defaults.
  // A sweep's jobs get the id that is returned, and those after it.
  absl::StatusOr<uint64_t> Submit(const std::string& user, const std::string& request_id,
                                  v1::JobSpec spec, absl::Time now,
                                  const SubmitContext& context = {});
  absl::Status SetPriority(uint64_t job_id, int priority, bool by_admin, absl::Time now);
  // Starts a task of the controller's own making, which goes before the queue.
  absl::StatusOr<uint64_t> StartTask(const std::string& user, v1::JobSpec spec, absl::Time now);
  // Returns the hosts that the job would get now. If it would have to wait, returns those that it
  // would get on an idle cluster.
  absl::StatusOr<std::vector<v1::Assignment>> Preview(const std::string& user,
                                                      const v1::JobSpec& spec,
                                                      bool by_admin = false) const;
  void Cancel(uint64_t job_id, const std::string& by, bool skip_grace, absl::Time now);
  // Returns the job's hosts that are out of touch, and so miss the signal.
  absl::StatusOr<std::vector<std::string>> Signal(uint64_t job_id, int signal);
  absl::Status RemoveHost(const std::string& name, absl::Time now);

  // While there is a reason why nothing can be stored, no job is accepted or placed.
  void SetTrouble(std::string trouble) { trouble_ = std::move(trouble); }

  // For the events that concern hosts alone, such as a drain or a lost connection.
  HostRegistry& registry() { return registry_; }
  const HostRegistry& registry() const { return registry_; }

  // What hosts say. A message from a host that is not connected is ignored.
  void OnHello(const std::string& name, const v1::Hello& hello, absl::Time now);
  void OnMessage(const std::string& name, const v1::AgentMessage& message, absl::Time now);

  // Call at NextDeadline at the latest. A late call tells that the controller was paused.
  void OnTime(absl::Time now);
  absl::Time NextDeadline() const;

  // Starts whichever waiting jobs now can, and returns all that is to be done since the last call.
  Effects TakeEffects(absl::Time now);
  // Drops an ended job, once its record can be read from the store.
  void Evict(uint64_t job_id);

  uint64_t last_job_id() const { return last_job_id_; }
  const Hosts& hosts() const { return registry_.hosts(); }
  // The active ones, and those not yet evicted.
  const std::map<uint64_t, Job>& jobs() const { return jobs_; }
  struct Assigned {
    const v1::JobRecord* job;
    const v1::JobHost* host;
  };
  // Returns nothing unless that attempt is under way and has an assignment for the host.
  std::optional<Assigned> FindAssignment(const std::string& host,
                                         const std::string& attempt_id) const;
  v1::JobStatus Describe(const v1::JobRecord& job, Detail detail, absl::Time now) const;
  // The same as summaries, and cheaper than one by one.
  std::vector<v1::JobStatus> Summarize(const std::vector<const v1::JobRecord*>& jobs,
                                       absl::Time now) const;

 private:
  v1::JobStatus Describe(const v1::JobRecord& job, Detail detail, absl::Time now,
                         Placer::Explanations& known) const;
  // Returns the record that the job would have, without an id.
  absl::StatusOr<v1::JobRecord> Admit(const std::string& user, v1::JobSpec spec,
                                      bool by_admin) const;
  absl::Status CheckMayHavePriority(int priority, bool by_admin) const;
  // Returns how each of the jobs in `after` stands.
  absl::StatusOr<std::map<uint64_t, v1::JobStatus::State>> FindPredecessors(
      const v1::JobSpec& spec, const SubmitContext& context) const;
  uint64_t AddJob(v1::JobRecord record, absl::Time now);
  uint64_t AddTask(const std::string& user, v1::JobSpec spec, absl::Time now);
  // Puts a job that is not placed where it is to wait.
  void Enqueue(const v1::JobRecord& job);
  void TellDependents(absl::Time now);
  void StartWaitingJobs(absl::Time now);
  // Follows every event that reaches a job.
  void Settle(Job& job, absl::Time now);

  // Spares, in cluster_spares.cc. Each is a task that prepares one host, and never starts.
  // Starts and ends the job's spares, as its state calls for.
  void TendSpares(Job& job, absl::Time now);
  void DropSparesOutOfService(absl::Time now);
  void OnSpareEnded(const v1::JobRecord& spare, absl::Time now);
  void OnRecipes(const Lease* lease, const v1::StandbyRecipes& recipes);
  // Sends a spare its job's recipes, if it is ready for them.
  void WarmSpare(const Job& spare);
  void DescribeSpares(uint64_t job_id, v1::JobStatus& status) const;

  // Gives an event to the attempt that holds the lease, if that is an active one.
  using Event = absl::FunctionRef<void(Attempt&, int machine_rank)>;
  void Deliver(const Lease* lease, absl::Time now, Event event);
  void DeliverToAll(const std::string& host, absl::Time now, Event event);
  void OnForeignGpuUse(const Host& host, const v1::ForeignGpuUse& use, absl::Time now);
  void OnGpuEvent(const Host& host, const v1::GpuEvent& event, absl::Time now);
  void OnReport(const Host& host, const v1::AttemptReport& report, absl::Time now);
  void OnPort(const Host& host, const v1::PortReport& port, absl::Time now);
  void OnHostLost(const std::string& name, absl::Time now);

  const Settings settings_;
  std::vector<HostOrder> orders_;
  HostRegistry registry_;
  Scheduler scheduler_;
  Dependencies dependencies_;
  std::map<uint64_t, Job> jobs_;
  struct Spares {
    std::set<uint64_t> ids;
    v1::StandbyRecipes recipes;
  };
  // By the job that they are for.
  std::map<uint64_t, Spares> spares_;
  Deadlines<uint64_t> job_deadlines_;
  RequestMemory requests_;
  std::set<uint64_t> changed_jobs_;
  uint64_t last_job_id_;
  uint64_t stored_last_job_id_;
  absl::Time last_tick_;
  std::string trouble_;
};

}  // namespace muster
