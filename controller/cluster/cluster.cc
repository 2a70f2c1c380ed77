// What time brings, and what follows from each event. What users ask is in cluster_requests.cc,
// what hosts say is in cluster_hosts.cc, and spares are in cluster_spares.cc.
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

}  // namespace

absl::Status CannotStore(absl::string_view trouble) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "the controller takes no new job until it can write to its disk again: ", trouble));
}

Cluster::Cluster(Settings settings, StoredState stored, absl::Time now)
    : settings_(std::move(settings)),
      registry_(settings_.host_timeout, settings_.drain_cap, stored.hosts, orders_, now),
      scheduler_(registry_.hosts(), registry_.ports(), settings_.max_gpus_per_user,
                 FairShare(stored.users, now)),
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
    if (job.record().spec().has_spare()) {
      spares_[job.record().spec().spare().job_id()].ids.insert(id);
    }
    if (job.placed()) {
      registry_.TakeLeases(job.record());
      scheduler_.OnPlaced(job.record(), now);
    } else {
      Enqueue(job.record());
    }
    // Only a damaged record leaves a job waiting for one that is not active. Ids only rise.
    for (const uint64_t awaited : job.record().awaited_jobs()) {
      if (!jobs_.contains(awaited)) dependencies_.OnEnded(awaited, v1::JobStatus::FAILED);
    }
    // Its hosts may have finished long ago. Hear them before any deadline is held against it.
    job_deadlines_.Set(id, std::max(job.NextDeadline(), now + settings_.host_timeout));
  }
  // A job's record may be damaged, or have ended just now.
  for (const auto& [job_id, spares] : std::map(spares_)) {
    if (const auto job = jobs_.find(job_id); job != jobs_.end() && !job->second.ended()) continue;
    for (const uint64_t id : spares.ids) Cancel(id, "its job", /*skip_grace=*/true, now);
  }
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
  do {
    TellDependents(now);
    if (registry_.TakeCapacityChanged()) {
      DropSparesOutOfService(now);
      scheduler_.Reconsider();
    }
    if (trouble_.empty()) StartWaitingJobs(now);
  } while (trouble_.empty() && scheduler_.round_is_due());
  effects.changes.users = scheduler_.shares().TakeChanges();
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
  if (detail == Detail::kFull && !HasEnded(job.state())) DescribeSpares(job.id(), status);
  if (job.state() != v1::JobStatus::QUEUED) return status;
  if (!job.awaited_jobs().empty()) {
    std::vector<std::string> ids;
    for (const uint64_t id : job.awaited_jobs()) ids.push_back(absl::StrCat(id));
    status.set_waiting_for(
        absl::StrCat(ids.size() == 1 ? "job " : "jobs ", ListSome(ids, 4), " to succeed"));
  } else if (trouble_.empty()) {
    scheduler_.Explain(job, now, known, status);
  } else {
    status.set_waiting_for("the controller's disk: " + trouble_);
  }
  return status;
}

uint64_t Cluster::AddJob(v1::JobRecord record, absl::Time now) {
  const uint64_t id = ++last_job_id_;
  record.set_id(id);
  *record.mutable_submit_time() = ToProto(now);
  requests_.Add({.user = record.user(), .request_id = record.request_id(), .job_id = id});
  Enqueue(jobs_.try_emplace(id, std::move(record), settings_.hang_warning, orders_)
              .first->second.record());
  changed_jobs_.insert(id);
  return id;
}

uint64_t Cluster::AddTask(const std::string& user, v1::JobSpec spec, absl::Time now) {
  v1::JobRecord record;
  record.set_user(user);
  *record.mutable_spec() = std::move(spec);
  return AddJob(std::move(record), now);
}

void Cluster::Enqueue(const v1::JobRecord& job) {
  job.awaited_jobs().empty() ? scheduler_.Add(job) : dependencies_.Add(job);
}

void Cluster::TellDependents(absl::Time now) {
  while (const std::optional<Dependencies::News> news = dependencies_.TakeNews()) {
    const auto found = jobs_.find(news->job_id);
    if (found == jobs_.end() || found->second.ended()) continue;
    found->second.OnPredecessorEnded(news->predecessor, news->state, now);
    Settle(found->second, now);
  }
}

void Cluster::StartWaitingJobs(absl::Time now) {
  std::vector<Job*> with_spares;
  Scheduler::Decisions decisions = scheduler_.Schedule(now);
  for (Scheduler::Placement& placement : decisions.placements) {
    Job& job = jobs_.at(placement.job_id);
    v1::AttemptRecord attempt = LayOut(job.record().spec(), std::move(placement.hosts), hosts());
    attempt.set_id(settings_.new_attempt_id());
    // Any user of a host can see the attempt's own id.
    if (LauncherOf(job.record().spec()).runs_on_ray) attempt.set_secret(settings_.new_attempt_id());
    job.Place(std::move(attempt), now);
    registry_.TakeLeases(job.record());
    scheduler_.OnPlaced(job.record(), now);
    Settle(job, now);
    if (job.record().spec().spares() > 0 || job.record().spec().has_spare()) {
      with_spares.push_back(&job);
    }
  }
  // Only now, since this may end a spare that the round has placed. A spare also keeps others off
  // its host for the round in which it is placed.
  for (Job* job : with_spares) TendSpares(*job, now);
  if (!with_spares.empty()) scheduler_.Reconsider();
  for (const auto& [id, for_job] : decisions.preemptions) {
    Job& job = jobs_.at(id);
    job.Preempt(for_job, now);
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
  if (news.attempt_ended) {
    registry_.ReleaseLeases(record);
    scheduler_.OnAttemptEnded(record, now);
  } else if (!job.ended()) {
    // A job that it waited for has succeeded.
    if (record.awaited_jobs().empty() && dependencies_.Remove(record)) scheduler_.Add(record);
    return;
  } else if (!dependencies_.Remove(record)) {
    scheduler_.Remove(record, now);
  }
  if (record.spec().has_notify() || !record.spec().notify_url().empty()) {
    job.set_notify_job_id(AddTask(record.user(), MakeNotice(record, now), now));
  }
  if (job.ended()) {
    job.DropSecrets();
    dependencies_.OnEnded(record.id(), record.state());
  } else {
    scheduler_.Add(record);
  }
  record.spec().has_spare() ? OnSpareEnded(record, now) : TendSpares(job, now);
}

}  // namespace muster
