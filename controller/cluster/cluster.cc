// What users ask of the cluster, and what time brings. What hosts say is in cluster_hosts.cc.
#include "controller/cluster/cluster.h"

#include <algorithm>
#include <utility>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/launcher.h"
#include "controller/cluster/notice.h"
#include "controller/jobs/layout.h"

namespace muster {
namespace {

// Ids that were given out after a backup was made must not be given again.
constexpr uint64_t kIdsSkippedAtRestore = 100'000;

// Such a command is rarely meant to run once for each GPU, so it is taken for a launch script.
bool MayRunOnceAGpu(const v1::JobSpec& spec, const Hosts& hosts) {
  return std::ranges::any_of(hosts, [&](const auto& entry) {
    const Demand demand = DemandOn(spec, 0, entry.second.info.devices_size());
    return !demand.workers_given && demand.workers > 1;
  });
}

absl::Status CheckFits(v1::JobSpec& spec, const std::string& user, const Hosts& hosts) {
  RETURN_IF_ERROR(UseOwnNames(spec, hosts));
  absl::Status fits = FindGroups(spec, user, hosts).status();
  if (!fits.ok() && spec.launcher().empty() && !spec.no_hook() && MayRunOnceAGpu(spec, hosts)) {
    spec.set_launcher(kScriptLauncher.name);
    fits = FindGroups(spec, user, hosts).status();
  }
  return Annotate(fits, "this job can never start");
}

}  // namespace

absl::Status CannotStore(absl::string_view trouble) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "the controller takes no new job until it can write to its disk again: ", trouble));
}

Cluster::Cluster(Settings settings, StoredState stored, absl::Time now)
    : settings_(std::move(settings)),
      registry_(settings_.host_timeout, settings_.drain_cap, stored.hosts, orders_, now),
      last_job_id_(stored.last_job_id + (stored.restored ? kIdsSkippedAtRestore : 0)),
      stored_last_job_id_(stored.last_job_id),
      last_tick_(now) {
  for (RequestMemory::Request& request : stored.requests) requests_.Add(std::move(request));
  for (v1::JobRecord& record : stored.active_jobs) {
    const uint64_t id = record.id();
    Job& job =
        jobs_.try_emplace(id, std::move(record), settings_.hang_warning, orders_).first->second;
    if (stored.restored) {
      job.OnRestored(now);
      job.Settle(now);
      changed_jobs_.insert(id);
    }
    if (job.ended()) {
      job.DropSecrets();
      continue;
    }
    job.placed() ? registry_.TakeLeases(job.record()) : scheduler_.Add(job.record());
    // Its hosts may have finished long ago. Hear them before any deadline is held against it.
    job_deadlines_.Set(id, std::max(job.NextDeadline(), now + settings_.host_timeout));
  }
}

absl::StatusOr<uint64_t> Cluster::Submit(const std::string& user, const std::string& request_id,
                                         v1::JobSpec spec, absl::Time now) {
  if (const std::optional<uint64_t> id = requests_.JobOf(user, request_id)) return *id;
  if (!trouble_.empty()) return CannotStore(trouble_);
  if (scheduler_.QueuedJobsOf(user) >= kMaxWaitingJobsPerUser) {
    return absl::ResourceExhaustedError("you are at the limit of 10,000 waiting jobs");
  }
  RETURN_IF_ERROR(CheckFits(spec, user, hosts()));
  return AddJob(user, request_id, std::move(spec), now);
}

absl::StatusOr<std::vector<v1::Assignment>> Cluster::Preview(const std::string& user,
                                                             v1::JobSpec spec) const {
  RETURN_IF_ERROR(CheckFits(spec, user, hosts()));
  v1::JobRecord job;
  job.set_user(user);
  *job.mutable_submit_time() = ToProto(last_tick_);
  *job.mutable_spec() = std::move(spec);
  *job.add_attempts() = LayOut(job.spec(), scheduler_.Preview(job, last_tick_), hosts());
  job.mutable_attempts(0)->set_master_port(job.spec().master_port());
  std::vector<v1::Assignment> assignments;
  assignments.reserve(job.attempts(0).assignments_size());
  for (int i = 0; i < job.attempts(0).assignments_size(); ++i) {
    assignments.push_back(AssignmentFor(job, i));
  }
  return assignments;
}

void Cluster::Cancel(uint64_t job_id, const std::string& by, bool skip_grace, absl::Time now) {
  if (const auto job = jobs_.find(job_id); job != jobs_.end()) {
    job->second.Cancel(by, skip_grace, now);
    Settle(job->second, now);
  }
}

absl::StatusOr<std::vector<std::string>> Cluster::Signal(uint64_t job_id, int signal) {
  const auto found = jobs_.find(job_id);
  if (found == jobs_.end() || found->second.ended()) return Refused("job ", job_id, " has ended");
  Job& job = found->second;
  if (!job.placed() || job.record().state() == v1::JobStatus::PREPARING) {
    return Refused("job ", job_id, " has not started its ranks yet");
  }
  job.running().Signal(signal);
  std::vector<std::string> unreached;
  for (const v1::AssignmentRecord& assignment : job.attempt().assignments()) {
    const auto host = hosts().find(assignment.host().name());
    if (!IsFinished(assignment) && (host == hosts().end() || !host->second.connected)) {
      unreached.push_back(assignment.host().name());
    }
  }
  return unreached;
}

void Cluster::OnTime(absl::Time now) {
  // Hosts were not silent while the controller was not listening.
  const absl::Duration heartbeat = registry_.heartbeat_interval();
  if (now - std::exchange(last_tick_, now) > 2 * heartbeat) {
    registry_.ForgiveSilence(now);
    job_deadlines_.PostponeTo(now + heartbeat);
  }
  while (const std::optional<std::string> name = registry_.TakeLost(now)) OnHostLost(*name, now);
  while (const std::optional<uint64_t> id = job_deadlines_.TakeDue(now)) {
    Job& job = jobs_.at(*id);
    job.OnTime(now);
    Settle(job, now);
  }
}

absl::Time Cluster::NextDeadline() const {
  // Nothing is scheduled while there is trouble, so the scheduler's answers may stay out of date.
  return std::min({registry_.NextDeadline(), job_deadlines_.Next(),
                   trouble_.empty() ? scheduler_.valid_until() : absl::InfiniteFuture(),
                   last_tick_ + registry_.heartbeat_interval()});
}

Effects Cluster::TakeEffects(absl::Time now) {
  Effects effects{.changes = {.hosts = registry_.TakeChanges(now)}};
  if (registry_.TakeCapacityChanged()) scheduler_.Reconsider();
  if (trouble_.empty()) StartWaitingJobs(now);
  effects.orders = std::exchange(orders_, {});
  for (const uint64_t id : std::exchange(changed_jobs_, {})) {
    effects.changes.jobs[id] = jobs_.at(id).TakeChange();
  }
  if (std::exchange(stored_last_job_id_, last_job_id_) != last_job_id_) {
    effects.changes.last_job_id = last_job_id_;
  }
  return effects;
}

void Cluster::Evict(uint64_t job_id) {
  if (const auto job = jobs_.find(job_id); job != jobs_.end() && job->second.ended()) {
    jobs_.erase(job);
  }
}

std::optional<Cluster::Assigned> Cluster::FindAssignment(const std::string& host,
                                                         const std::string& attempt_id) const {
  const Lease* lease = registry_.ActiveLease(host, attempt_id);
  if (lease == nullptr) return std::nullopt;
  const Job& job = jobs_.at(lease->job_id);
  return Assigned{.job = &job.record(),
                  .host = &job.attempt().assignments(lease->machine_rank).host()};
}

v1::JobStatus Cluster::Describe(const v1::JobRecord& job, Detail detail, absl::Time now) const {
  Placer::Explanations known;
  return Describe(job, detail, now, known);
}

std::vector<v1::JobStatus> Cluster::Summarize(const std::vector<const v1::JobRecord*>& jobs,
                                              absl::Time now) const {
  Placer::Explanations known;
  std::vector<v1::JobStatus> summaries;
  summaries.reserve(jobs.size());
  for (const v1::JobRecord* job : jobs) {
    summaries.push_back(Describe(*job, Detail::kSummary, now, known));
  }
  return summaries;
}

v1::JobStatus Cluster::Describe(const v1::JobRecord& job, Detail detail, absl::Time now,
                                Placer::Explanations& known) const {
  v1::JobStatus status = DescribeJob(job, detail, now);
  if (job.state() == v1::JobStatus::QUEUED) {
    status.set_waiting_for(trouble_.empty() ? scheduler_.Explain(job, now, known)
                                            : "the controller's disk: " + trouble_);
  }
  return status;
}

uint64_t Cluster::AddJob(const std::string& user, const std::string& request_id, v1::JobSpec spec,
                         absl::Time now) {
  const uint64_t id = ++last_job_id_;
  v1::JobRecord record;
  record.set_id(id);
  record.set_user(user);
  record.set_request_id(request_id);
  *record.mutable_spec() = std::move(spec);
  *record.mutable_submit_time() = ToProto(now);
  scheduler_.Add(jobs_.try_emplace(id, std::move(record), settings_.hang_warning, orders_)
                     .first->second.record());
  requests_.Add({.user = user, .request_id = request_id, .job_id = id});
  changed_jobs_.insert(id);
  return id;
}

void Cluster::StartWaitingJobs(absl::Time now) {
  for (Scheduler::Placement& placement : scheduler_.Schedule(now)) {
    Job& job = jobs_.at(placement.job_id);
    v1::AttemptRecord attempt = LayOut(job.record().spec(), std::move(placement.hosts), hosts());
    attempt.set_id(settings_.new_attempt_id());
    job.Place(std::move(attempt), now);
    registry_.TakeLeases(job.record());
    Settle(job, now);
  }
}

void Cluster::Settle(Job& job, absl::Time now) {
  const v1::JobRecord& record = job.record();
  const Job::News news = job.Settle(now);
  job_deadlines_.Set(record.id(), job.NextDeadline());
  if (!news.changed) return;
  changed_jobs_.insert(record.id());
  if (job.placed()) return;
  news.attempt_ended ? registry_.ReleaseLeases(record) : scheduler_.Remove(record);
  if (record.spec().has_notify()) {
    const v1::JobSpec notice = MakeNotice(record, DescribeJob(record, Detail::kFull, now));
    job.set_notify_job_id(AddJob(record.user(), "", notice, now));
  }
  job.ended() ? job.DropSecrets() : scheduler_.Add(record);
}

}  // namespace muster
