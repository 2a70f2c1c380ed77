// The cluster's jobs and queue. What hosts say is in cluster_hosts.cc.
#include "controller/cluster/cluster.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "common/times.h"
#include "controller/cluster/layout.h"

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
      last_tick_(now),
      stored_last_job_id_(stored.last_job_id) {
  for (const v1::HostRecord& record : stored.hosts)
    hosts_[record.name()] = Host::FromRecord(record);
  for (StoredState::Request& request : stored.requests) Remember(std::move(request));
  for (v1::JobRecord& record : stored.active_jobs) {
    const uint64_t id = record.id();
    Job& job = jobs_.try_emplace(id, std::move(record), orders_).first->second;
    if (stored.restored) {
      job.OnRestored(now);
      Settle(job);
      if (job.ended()) continue;
    }
    if (job.placed()) {
      TakeLeases(job);
      // Its hosts may have finished long ago. Hear them before any deadline is held against it.
      job_deadlines_.Set(id, std::max(job.NextDeadline(), now + settings_.host_timeout));
    } else {
      queue_.insert(id);
      ++waiting_by_user_[job.record().user()];
    }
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
  const uint64_t id = ++last_job_id_;
  v1::JobRecord record;
  record.set_id(id);
  record.set_user(user);
  record.set_request_id(request_id);
  *record.mutable_spec() = std::move(spec);
  *record.mutable_submit_time() = ToProto(now);
  jobs_.try_emplace(id, std::move(record), orders_);
  Remember({.user = user, .request_id = request_id, .job_id = id});
  queue_.insert(id);
  ++waiting_by_user_[user];
  changed_jobs_.insert(id);
  return id;
}

absl::StatusOr<std::vector<v1::Assignment>> Cluster::Preview(const std::string& user,
                                                             v1::JobSpec spec) const {
  RETURN_IF_ERROR(CheckFits(spec, user, hosts_));
  std::vector<v1::JobHost> placed = Placer(hosts_, ports_).Place(spec, user);
  for (const bool revive : {false, true}) {
    if (!placed.empty()) break;
    Hosts idle;
    for (const auto& [name, host] : hosts_) {
      idle[name] = {.name = name, .info = host.info, .connected = revive || host.connected};
    }
    placed = Placer(idle, PortLeases()).Place(spec, user);
  }
  v1::JobRecord job;
  job.set_user(user);
  *job.add_attempts() = LayOut(spec, std::move(placed), hosts_);
  job.mutable_attempts(0)->set_master_port(spec.master_port());
  *job.mutable_spec() = std::move(spec);
  std::vector<v1::Assignment> assignments;
  assignments.reserve(job.attempts(0).shares_size());
  for (int i = 0; i < job.attempts(0).shares_size(); ++i)
    assignments.push_back(AssignmentFor(job, i));
  return assignments;
}

void Cluster::Cancel(uint64_t job_id, const std::string& by, bool skip_grace, absl::Time now) {
  if (const auto job = jobs_.find(job_id); job != jobs_.end()) {
    job->second.Cancel(by, skip_grace, now);
    Settle(job->second);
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
  for (const v1::Share& share : job.attempt().shares()) {
    const auto host = hosts_.find(share.host().name());
    if (!IsFinished(share) && (host == hosts_.end() || !host->second.connected)) {
      unreached.push_back(share.host().name());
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
  while (const std::optional<std::string> name = host_deadlines_.TakeDue(now)) {
    DeclareLost(hosts_.at(*name), now);
  }
  while (const std::optional<uint64_t> id = job_deadlines_.TakeDue(now)) {
    Job& job = jobs_.at(*id);
    job.OnTime(now);
    Settle(job);
  }
}

absl::Time Cluster::NextDeadline() const {
  return std::min(
      {host_deadlines_.Next(), job_deadlines_.Next(), last_tick_ + heartbeat_interval()});
}

Effects Cluster::TakeEffects(absl::Time now) {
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

v1::JobStatus Cluster::Describe(const v1::JobRecord& job, Detail detail) const {
  v1::JobStatus status = DescribeJob(job, detail);
  if (job.state() == v1::JobStatus::QUEUED) {
    status.set_waiting_for(trouble_.empty() ? placer_.Explain(job.spec(), job.user())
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

void Cluster::Schedule(absl::Time now) {
  if (!trouble_.empty()) return;
  if (offered_through_ == 0) placer_.Reset();
  for (auto next = queue_.upper_bound(offered_through_); next != queue_.end();) {
    offered_through_ = *next;
    Job& job = jobs_.at(*next++);
    const v1::JobRecord& record = job.record();
    std::vector<v1::JobHost> placed = placer_.Place(record.spec(), record.user());
    if (placed.empty()) continue;
    v1::AttemptRecord attempt = LayOut(record.spec(), std::move(placed), hosts_);
    attempt.set_id(settings_.new_attempt_id());
    job.Place(std::move(attempt), now);
    TakeLeases(job);
    Settle(job);
  }
}

void Cluster::TakeLeases(const Job& job) {
  for (const v1::Share& share : job.attempt().shares()) {
    const v1::JobHost& part = share.host();
    Host& host = hosts_[part.name()];
    host.name = part.name();
    host.leases[job.attempt().id()] = {.job_id = job.record().id(),
                                       .gpu_ids = {part.gpu_ids().begin(), part.gpu_ids().end()},
                                       .machine_rank = part.machine_rank()};
  }
  const Host& master = hosts_.at(job.attempt().shares(0).host().name());
  const uint32_t port = std::max(job.attempt().master_port(), job.record().spec().master_port());
  if (port != 0) ports_[{master.info.address(), port}] = job.record().id();
}

void Cluster::ReleaseLeases(const Job& job) {
  const v1::AttemptRecord& attempt = job.attempt();
  std::erase_if(ports_, [&](const auto& lease) { return lease.second == job.record().id(); });
  for (const v1::Share& share : attempt.shares()) {
    const auto found = hosts_.find(share.host().name());
    if (found == hosts_.end() || !found->second.leases.contains(attempt.id())) continue;
    Host& host = found->second;
    if (IsFinished(share) || attempt.master_port() == 0) {
      host.leases.erase(attempt.id());
      NewOrder(host.name, attempt.id()).mutable_forget();
      continue;
    }
    const auto& survivors = share.report().survivors();
    host.leases.at(attempt.id()).survivors.assign(survivors.begin(), survivors.end());
    StopLease(host, attempt.id(), FromProto(attempt.grace()));
  }
}

void Cluster::Settle(Job& job) {
  const uint64_t id = job.record().id();
  job_deadlines_.Set(id, job.NextDeadline());
  if (!job.TakeChanged()) return;
  changed_jobs_.insert(id);
  if (queue_.erase(id) > 0) --waiting_by_user_[job.record().user()];
  if (!job.ended()) return;
  if (job.placed()) ReleaseLeases(job);
  offered_through_ = 0;
}

v1::Order& Cluster::NewOrder(const std::string& host, const std::string& attempt_id) {
  orders_.push_back({.host = host});
  orders_.back().order.set_attempt_id(attempt_id);
  return orders_.back().order;
}

}  // namespace muster
