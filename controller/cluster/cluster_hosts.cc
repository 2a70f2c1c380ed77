// The cluster's hosts: their comings and goings, and reconciling what they report.
#include <algorithm>
#include <set>

#include "common/status.h"
#include "common/text.h"
#include "controller/cluster/cluster.h"

namespace muster {
namespace {

// A false stop costs more than a slow one, and a closed connection shows that the host was alive.
constexpr absl::Duration kLeastReconnectAllowance = absl::Minutes(1);
// A restored database is at most this many jobs behind. A host cannot use up the ids.
constexpr uint64_t kMostJobsBehind = 1'000'000'000;

}  // namespace

absl::Status Cluster::RemoveHost(const std::string& name, absl::Time now) {
  const auto host = hosts_.find(name);
  if (host == hosts_.end()) return absl::NotFoundError("the cluster has no host " + Quoted(name));
  if (host->second.connected) return Refused(name, " is connected; stop its muster-agent first");
  DeclareLost(host->second, now);
  host_deadlines_.Set(name, absl::InfiniteFuture());
  hosts_.erase(host);
  return absl::OkStatus();
}

void Cluster::OnHello(const std::string& name, const v1::Hello& hello, absl::Time now) {
  Host& host = hosts_[name];
  if (host.lost || host.info.SerializeAsString() != hello.info().SerializeAsString()) {
    changed_hosts_.insert(name);
  }
  host.name = name;
  host.info = hello.info();
  host.connected = true;
  host.busy_gpus = {hello.busy().ids().begin(), hello.busy().ids().end()};
  host.lost = false;
  host_deadlines_.Set(name, now + settings_.host_timeout);
  offered_through_ = 0;

  std::set<std::string> reported;
  for (const v1::AttemptReport& report : hello.attempts()) {
    reported.insert(report.attempt_id());
    OnReport(host, report, now);
  }
  // A copy, because a job that ends here changes the leases.
  for (const auto& [attempt_id, lease] : std::map(host.leases)) {
    if (lease.kind == Lease::Kind::kActive) {
      Job& job = jobs_.at(lease.job_id);
      const int machine_rank = static_cast<int>(lease.machine_rank);
      if (!reported.contains(attempt_id)) job.OnMissing(machine_rank, now);
      job.Remind(machine_rank);
      Settle(job);
    } else if (!reported.contains(attempt_id)) {
      host.leases.erase(attempt_id);
      changed_hosts_.insert(name);
    } else if (lease.kind == Lease::Kind::kLeftover) {
      *NewOrder(name, attempt_id).mutable_stop()->mutable_grace() = lease.grace;
    }
  }
}

void Cluster::OnMessage(const std::string& name, const v1::AgentMessage& message, absl::Time now) {
  const auto found = hosts_.find(name);
  if (found == hosts_.end() || !found->second.connected) return;
  host_deadlines_.Set(name, now + settings_.host_timeout);
  if (message.has_report()) OnReport(found->second, message.report(), now);
  if (message.has_port()) OnPort(found->second, message.port(), now);
  if (message.has_busy()) {
    found->second.busy_gpus = {message.busy().ids().begin(), message.busy().ids().end()};
    offered_through_ = 0;
  }
}

void Cluster::OnDisconnected(const std::string& name, absl::Time now) {
  const auto found = hosts_.find(name);
  if (found == hosts_.end() || !found->second.connected) return;
  found->second.connected = false;
  host_deadlines_.Set(name, now + ReconnectAllowance());
  offered_through_ = 0;
}

void Cluster::OnReport(Host& host, const v1::AttemptReport& report, absl::Time now) {
  const auto lease = host.leases.find(report.attempt_id());
  if (lease == host.leases.end() || lease->second.kind != Lease::Kind::kActive) {
    OnUnwantedAttempt(host, report);
    return;
  }
  Job& job = jobs_.at(lease->second.job_id);
  job.OnReport(static_cast<int>(lease->second.machine_rank), report, now);
  Settle(job);
}

void Cluster::OnUnwantedAttempt(Host& host, const v1::AttemptReport& report) {
  const std::string& id = report.attempt_id();
  if (report.job_id() < last_job_id_ + kMostJobsBehind) {
    last_job_id_ = std::max(last_job_id_, report.job_id());
  }
  if (report.phase() == v1::AttemptReport::FINISHED) {
    if (host.leases.erase(id) > 0) {
      changed_hosts_.insert(host.name);
      offered_through_ = 0;
    }
    NewOrder(host.name, id).mutable_forget();
    return;
  }
  // One that the controller never heard of may be a week's work, so it is left to run.
  const Lease stray{.kind = Lease::Kind::kStray,
                    .job_id = report.job_id(),
                    .gpu_ids = {report.gpu_ids().begin(), report.gpu_ids().end()}};
  Lease& lease = host.leases.try_emplace(id, stray).first->second;
  lease.survivors.assign(report.survivors().begin(), report.survivors().end());
}

void Cluster::OnPort(const Host& host, const v1::PortReport& port, absl::Time now) {
  const auto lease = host.leases.find(port.attempt_id());
  if (lease == host.leases.end() || lease->second.kind != Lease::Kind::kActive ||
      lease->second.machine_rank != 0) {
    return;
  }
  const uint64_t job_id = lease->second.job_id;
  Job& job = jobs_.at(job_id);
  if (job.attempt().master_port() != 0) return;
  if (port.port() != 0 &&
      ports_.try_emplace({host.info.address(), port.port()}, job_id).first->second != job_id &&
      job.record().spec().master_port() == 0) {
    // Another job has it and has yet to bind it.
    job.Remind(0);
    return;
  }
  job.OnPort(port, now);
  Settle(job);
}

void Cluster::DeclareLost(Host& host, absl::Time now) {
  host.connected = false;
  host.lost = true;
  changed_hosts_.insert(host.name);
  offered_through_ = 0;
  for (const auto& [attempt_id, lease] : std::map(host.leases)) {
    if (lease.kind != Lease::Kind::kActive) continue;
    Job& job = jobs_.at(lease.job_id);
    job.OnHostLost(static_cast<int>(lease.machine_rank), now);
    Settle(job);
  }
}

absl::Duration Cluster::ReconnectAllowance() const {
  return std::max(settings_.host_timeout, kLeastReconnectAllowance);
}

}  // namespace muster
