// The cluster's jobs and queue. What hosts say is in cluster_hosts.cc.
#include "controller/cluster/cluster.h"

#include <algorithm>
#include <utility>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "controller/cluster/layout.h"
#include "controller/cluster/notice.h"

namespace muster {
namespace {

// Ids that were given out after a backup was made must not be given again.
constexpr uint64_t kIdsSkippedAtRestore = 100'000;

absl::Status CheckFits(v1::JobSpec& spec, const std::string& user, const Hosts& hosts) {
  RETURN_IF_ERROR(UseOwnNames(spec, hosts));
  return Annotate(FindGroups(spec, user, hosts).status(), "this job can never start");
}

}  // namespace

absl::Status CannotStore(absl::string_view trouble) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "the controller takes no new job until it can write to its disk again: ", trouble));
}

Cluster::Cluster(Settings settings, StoredState stored, absl::Time now)
    : settings_(std::move(settings)),
      last_job_id_(stored.last_job_id + (stored.restored ? kIdsSkippedAtRestore : 0)),
      start_time_(now),
      last_tick_(now),
      stored_last_job_id_(stored.last_job_id) {
  for (const v1::HostRecord& record : stored.hosts) {
    hosts_[record.name()] = Host::FromRecord(record);
    if (record.drain_held_back()) held_back_drains_.push_back(record.name());
  }
  ApplyDrainCap();
  for (StoredState::Request& request : stored.requests) Remember(std::move(request));
  for (v1::JobRecord& record : stored.active_jobs) {
    const uint64_t id = record.id();
    Job& job =
        jobs_.try_emplace(id, std::move(record), settings_.hang_warning, orders_).first->second;
    if (stored.restored) {
      job.OnRestored(now);
      job.TakeNews();
      changed_jobs_.insert(id);
    }
    if (job.ended()) {
      job.DropSecrets();
      continue;
    }
    job.placed() ? TakeLeases(job) : Enqueue(job);
    // Its hosts may have finished long ago. Hear them before any deadline is held against it.
    job_deadlines_.Set(id, std::max(job.NextDeadline(), now + settings_.host_timeout));
  }
  for (const auto& [name, host] : hosts_) host_deadlines_.Set(name, now + ReconnectAllowance());
}

absl::StatusOr<uint64_t> Cluster::Submit(const std::string& user, const std::string& request_id,
                                         v1::JobSpec spec, absl::Time now) {
  if (const auto seen = job_of_request_.find(std::pair(user, request_id));
      seen != job_of_request_.end()) {
    return seen->second;
  }
  if (!trouble_.empty()) return CannotStore(trouble_);
  if (waiting_by_user_[user] >= kMaxWaitingJobsPerUser) {
    return absl::ResourceExhaustedError("you are at the limit of 10,000 waiting jobs");
  }
  RETURN_IF_ERROR(CheckFits(spec, user, hosts_));
  return AddJob(user, request_id, std::move(spec), now);
}

absl::StatusOr<std::vector<v1::Assignment>> Cluster::Preview(const std::string& user,
                                                             v1::JobSpec spec) const {
  RETURN_IF_ERROR(CheckFits(spec, user, hosts_));
  v1::JobRecord job;
  job.set_user(user);
  *job.mutable_submit_time() = ToProto(last_tick_);
  *job.mutable_spec() = std::move(spec);
  std::vector<v1::JobHost> placed = Placer(hosts_, ports_).Place(job, last_tick_);
  for (const bool revive : {false, true}) {
    if (!placed.empty()) break;
    Hosts idle;
    for (const auto& [name, host] : hosts_) {
      idle[name] = {.name = name, .info = host.info, .connected = revive || host.connected};
      idle[name].info.clear_device_trouble();
    }
    placed = Placer(idle, PortLeases()).Place(job, last_tick_);
  }
  *job.add_attempts() = LayOut(job.spec(), std::move(placed), hosts_);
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
  if (job.record().state() < v1::JobStatus::RUNNING) {
    return Refused("job ", job_id, " has not started its ranks yet");
  }
  job.Signal(signal);
  std::vector<std::string> unreached;
  for (const v1::AssignmentRecord& assignment : job.attempt().assignments()) {
    const auto host = hosts_.find(assignment.host().name());
    if (!IsFinished(assignment) && (host == hosts_.end() || !host->second.connected)) {
      unreached.push_back(assignment.host().name());
    }
  }
  return unreached;
}

void Cluster::OnTime(absl::Time now) {
  // Hosts were not silent while the controller was not listening.
  if (now - std::exchange(last_tick_, now) > 2 * heartbeat_interval()) {
    host_deadlines_.PostponeTo(now + ReconnectAllowance());
    job_deadlines_.PostponeTo(now + heartbeat_interval());
  }
  host_deadlines_.PostponeTo(no_loss_before_);
  if (now >= placer_.valid_until()) {
    placer_.Reset();
    reconsider_ = true;
  }
  while (const std::optional<std::string> name = host_deadlines_.TakeDue(now)) {
    DeclareLost(hosts_.at(*name), now);
  }
  while (const std::optional<uint64_t> id = job_deadlines_.TakeDue(now)) {
    Job& job = jobs_.at(*id);
    job.OnTime(now);
    Settle(job, now);
  }
}

absl::Time Cluster::NextDeadline() const {
  return std::min({host_deadlines_.Next(), job_deadlines_.Next(), placer_.valid_until(),
                   last_tick_ + heartbeat_interval()});
}

Effects Cluster::TakeEffects(absl::Time now) {
  for (const std::string& name : changed_hosts_) {
    if (const auto host = hosts_.find(name); host != hosts_.end())
      host->second.NoteAvailability(now);
  }
  Schedule(now);
  Effects effects{.orders = std::exchange(orders_, {})};
  for (const uint64_t id : std::exchange(changed_jobs_, {})) {
    effects.changes.jobs[id] = jobs_.at(id).record();
  }
  for (const std::string& name : std::exchange(changed_hosts_, {})) {
    const auto host = hosts_.find(name);
    effects.changes.hosts[name] =
        host == hosts_.end() ? std::nullopt : std::optional(host->second.ToRecord());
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

std::optional<Cluster::Part> Cluster::PartOf(const std::string& host,
                                             const std::string& attempt_id) const {
  const auto found = hosts_.find(host);
  const Lease* lease = found == hosts_.end() ? nullptr : found->second.ActiveLease(attempt_id);
  if (lease == nullptr) return std::nullopt;
  const Job& job = jobs_.at(lease->job_id);
  return Part{.job = &job.record(), .host = &job.attempt().assignments(lease->machine_rank).host()};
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
    status.set_waiting_for(trouble_.empty() ? placer_.Explain(job, now, known)
                                            : "the controller's disk: " + trouble_);
  }
  return status;
}

void Cluster::Remember(StoredState::Request request) {
  if (request.request_id.empty()) return;
  job_of_request_[{request.user, request.request_id}] = request.job_id;
  requests_.push_back(std::move(request));
  if (requests_.size() <= kRememberedRequests) return;
  job_of_request_.erase(std::pair(requests_.front().user, requests_.front().request_id));
  requests_.pop_front();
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
  Enqueue(jobs_.try_emplace(id, std::move(record), settings_.hang_warning, orders_).first->second);
  Remember({.user = user, .request_id = request_id, .job_id = id});
  changed_jobs_.insert(id);
  return id;
}

void Cluster::Enqueue(const Job& job) {
  const v1::JobRecord& record = job.record();
  if (record.attempts().empty() && !record.spec().has_notice()) {
    queue_.insert(record.id());
    ++waiting_by_user_[record.user()];
  } else {
    urgent_.insert(record.id());
    reconsider_ = true;
  }
}

void Cluster::Schedule(absl::Time now) {
  if (!trouble_.empty()) return;
  if (std::exchange(reconsider_, false)) {
    placer_.Reset();
    offered_through_ = 0;
    for (auto next = urgent_.begin(); next != urgent_.end();) {
      Job& job = jobs_.at(*next++);
      const v1::JobRecord& record = job.record();
      Start(job,
            record.spec().has_notice() ? PlaceNotice(record, hosts_) : placer_.Place(record, now),
            now);
    }
  }
  for (auto next = queue_.upper_bound(offered_through_); next != queue_.end();) {
    offered_through_ = *next;
    Job& job = jobs_.at(*next++);
    Start(job, placer_.Place(job.record(), now), now);
  }
}

void Cluster::Start(Job& job, std::vector<v1::JobHost> placed, absl::Time now) {
  if (placed.empty()) return;
  v1::AttemptRecord attempt = LayOut(job.record().spec(), std::move(placed), hosts_);
  attempt.set_id(settings_.new_attempt_id());
  job.Place(std::move(attempt), now);
  TakeLeases(job);
  Settle(job, now);
}

void Cluster::TakeLeases(const Job& job) {
  for (const v1::AssignmentRecord& assignment : job.attempt().assignments()) {
    const v1::JobHost& part = assignment.host();
    Host& host = hosts_[part.name()];
    host.name = part.name();
    host.leases[job.attempt().id()] = {.job_id = job.record().id(),
                                       .gpu_ids = {part.gpu_ids().begin(), part.gpu_ids().end()},
                                       .machine_rank = static_cast<int>(part.machine_rank())};
  }
  const Host& master = hosts_.at(job.attempt().assignments(0).host().name());
  const uint32_t port = std::max(job.attempt().master_port(), job.record().spec().master_port());
  if (port != 0) ports_[{master.info.address(), port}] = job.record().id();
}

void Cluster::ReleaseLeases(const Job& job) {
  const v1::AttemptRecord& attempt = job.attempt();
  std::erase_if(ports_, [&](const auto& lease) { return lease.second == job.record().id(); });
  for (const v1::AssignmentRecord& assignment : attempt.assignments()) {
    const auto found = hosts_.find(assignment.host().name());
    if (found == hosts_.end() || !found->second.leases.contains(attempt.id())) continue;
    Host& host = found->second;
    if (IsFinished(assignment) || attempt.master_port() == 0) {
      host.leases.erase(attempt.id());
      AddOrder(host.name, attempt.id(), orders_).mutable_forget();
      continue;
    }
    const auto& survivors = assignment.report().survivors();
    host.leases.at(attempt.id()).survivors.assign(survivors.begin(), survivors.end());
    StopLease(host, attempt.id(), FromProto(attempt.grace()));
  }
}

void Cluster::Settle(Job& job, absl::Time now) {
  const v1::JobRecord& record = job.record();
  job_deadlines_.Set(record.id(), job.NextDeadline());
  const Job::News news = job.TakeNews();
  if (!news.changed) return;
  changed_jobs_.insert(record.id());
  if (queue_.erase(record.id()) > 0) --waiting_by_user_[record.user()];
  urgent_.erase(record.id());
  if (news.attempt_ended) {
    ReleaseLeases(job);
    NoteFailedHealthChecks(job);
  }
  if (job.placed()) return;
  reconsider_ = true;
  if (record.spec().has_notify()) {
    const v1::JobSpec notice = MakeNotice(record, DescribeJob(record, Detail::kFull, now));
    job.set_notify_job_id(AddJob(record.user(), "", notice, now));
  }
  job.ended() ? job.DropSecrets() : Enqueue(job);
}

}  // namespace muster
