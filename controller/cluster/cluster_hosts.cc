// The cluster's hosts: their comings and goings, and reconciling what they report.
#include <algorithm>
#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/job_spec.h"
#include "controller/cluster/cluster.h"

namespace muster {
namespace {

// A false stop costs more than a slow one, and a closed connection shows that the host was alive.
constexpr absl::Duration kLeastReconnectAllowance = absl::Minutes(1);
// A restored database is at most this many jobs behind. A host cannot use up the ids.
constexpr uint64_t kMostJobsBehind = 1'000'000'000;
constexpr size_t kMostFailedStrays = 10'000;

}  // namespace

absl::Status Cluster::RemoveHost(const std::string& name, absl::Time now) {
  const auto host = hosts_.find(name);
  if (host == hosts_.end()) return absl::NotFoundError("the cluster has no host " + Quoted(name));
  if (host->second.connected) return Refused(name, " is connected; stop its muster-agent first");
  DeclareLost(host->second, now);
  host_deadlines_.Set(name, absl::InfiniteFuture());
  hosts_.erase(host);
  std::erase(held_back_drains_, name);
  ApplyDrainCap();
  return absl::OkStatus();
}

void Cluster::OnHostChanged(const Host& host) {
  changed_hosts_.insert(host.name);
  reconsider_ = true;
}

std::vector<std::string> Cluster::StopStrays(uint64_t job_id, absl::Duration grace,
                                             const std::string& only_attempt) {
  std::vector<std::string> names;
  for (auto& [name, host] : hosts_) {
    for (const auto& [attempt_id, lease] : host.leases) {
      if (lease.kind != Lease::Kind::kStray || lease.job_id != job_id) continue;
      if (!only_attempt.empty() && attempt_id != only_attempt) continue;
      StopLease(host, attempt_id, grace);
      names.push_back(name);
    }
  }
  return names;
}

absl::Status Cluster::CheckNotTwin(const std::string& name, const v1::HostInfo& info) const {
  const auto host = hosts_.find(name);
  if (host == hosts_.end() || host->second.lost || host->second.leases.empty()) {
    return absl::OkStatus();
  }
  // A host that restarts keeps its address, and an agent that restarts keeps its folder.
  const v1::HostInfo& known = host->second.info;
  const bool same = known.boot_id() == info.boot_id() ? known.state_folder() == info.state_folder()
                                                      : known.address() == info.address();
  if (same || known.boot_id().empty() || info.boot_id().empty()) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat("another agent, at ", known.address(),
                                               ", has jobs as ", name,
                                               "; was this one's state folder copied?"));
}

bool Cluster::NoteRefusal(const std::string& name, const std::string& why) {
  Host& host = hosts_.try_emplace(name, Host{.name = name, .lost = true}).first->second;
  return std::exchange(host.refusal, why) != why;
}

void Cluster::OnHello(const std::string& name, const v1::Hello& hello, absl::Time now) {
  Host& host = hosts_[name];
  host.name = name;
  UpdateInfo(host, hello.info());
  // A cap that is a percentage grows with the cluster.
  ApplyDrainCap();
  if (host.lost || host.unavailable_since || !hello.condition().trouble().empty()) {
    OnHostChanged(host);
  }
  host.connected = true;
  host.busy_gpus = {hello.busy().ids().begin(), hello.busy().ids().end()};
  host.trouble = Printable(hello.condition().trouble());
  host.refusal.clear();
  host.lost = false;
  if (now < start_time_ + ReconnectAllowance()) no_loss_before_ = now + SilenceAllowance();
  host_deadlines_.Set(name, now + SilenceAllowance());
  reconsider_ = true;

  for (const v1::GpuEvent& event : hello.gpu_events()) OnGpuEvent(host, event, now);
  std::set<std::string> reported;
  for (const v1::AttemptReport& report : hello.attempts()) {
    reported.insert(report.attempt_id());
    AddStray(host, report);
    OnReport(host, report, now);
  }
  // A copy, because a job that ends here changes the leases.
  for (const auto& [attempt_id, lease] : std::map(host.leases)) {
    if (!host.leases.contains(attempt_id)) continue;
    if (lease.kind == Lease::Kind::kActive) {
      Job& job = jobs_.at(lease.job_id);
      if (!reported.contains(attempt_id)) job.OnMissing(lease.machine_rank, now);
      job.Remind(lease.machine_rank);
      Settle(job, now);
    } else if (!reported.contains(attempt_id)) {
      host.leases.erase(attempt_id);
      changed_hosts_.insert(name);
    } else if (lease.kind == Lease::Kind::kLeftover) {
      *AddOrder(name, attempt_id, orders_).mutable_stop()->mutable_grace() = lease.grace;
    }
  }
}

void Cluster::OnMessage(const std::string& name, const v1::AgentMessage& message, absl::Time now) {
  const auto found = hosts_.find(name);
  if (found == hosts_.end() || !found->second.connected) return;
  host_deadlines_.Set(name, now + SilenceAllowance());
  if (message.has_report()) OnReport(found->second, message.report(), now);
  if (message.has_port()) OnPort(found->second, message.port(), now);
  if (message.has_inspection()) OnInspection(found->second, message.inspection(), now);
  if (message.has_gpu_event()) OnGpuEvent(found->second, message.gpu_event(), now);
  if (message.has_busy()) {
    found->second.busy_gpus = {message.busy().ids().begin(), message.busy().ids().end()};
    reconsider_ = true;
  }
  if (message.has_condition()) {
    found->second.trouble = Printable(message.condition().trouble());
    OnHostChanged(found->second);
  }
  if (message.has_health_passed()) ClearDefect(found->second, v1::Defect::HEALTH_CHECK_FAILED);
  if (message.has_foreign_gpu_use()) OnForeignGpuUse(found->second, message.foreign_gpu_use(), now);
}

void Cluster::OnDisconnected(const std::string& name, absl::Time now) {
  const auto found = hosts_.find(name);
  if (found == hosts_.end() || !found->second.connected) return;
  found->second.connected = false;
  host_deadlines_.Set(name, now + ReconnectAllowance());
  reconsider_ = true;
}

// The job is not stopped for it: if the job is harmed, that will show.
void Cluster::OnGpuEvent(Host& host, const v1::GpuEvent& event, absl::Time now) {
  const Xid* xid = FindXid(event.xid());
  if (xid == nullptr) return;
  if (xid->needs_reset) {
    v1::Defect defect;
    defect.set_kind(v1::Defect::GPU_NEEDS_RESET);
    defect.set_reason(absl::StrCat("GPU ", Printable(event.gpu_id()), " reported Xid ", xid->code,
                                   ": ", xid->meaning));
    AddDefect(host, std::move(defect));
  }
  const Lease* lease = host.HolderOf(event.gpu_id());
  if (lease == nullptr || lease->kind != Lease::Kind::kActive) return;
  Job& job = jobs_.at(lease->job_id);
  job.OnGpuEvent(lease->machine_rank, event);
  Settle(job, now);
}

void Cluster::OnForeignGpuUse(const Host& host, const v1::ForeignGpuUse& use, absl::Time now) {
  const Lease* user = host.ActiveLease(use.attempt_id());
  const Lease* holder = host.HolderOf(use.gpu_id());
  if (user == nullptr || holder == user) return;
  const std::string gpu =
      absl::StrCat("GPU ", Shortened(Printable(use.gpu_id()), 40), " on ", host.name);
  // Copied, since settling a job may change the leases.
  const Lease intruder = *user;
  const std::optional<Lease> owner = holder == nullptr ? std::nullopt : std::optional(*holder);
  const auto warn = [&](const Lease& lease, const std::string& warning) {
    Job& job = jobs_.at(lease.job_id);
    job.Warn(lease.machine_rank, warning);
    Settle(job, now);
  };
  // Under `launcher: host` the number is one that the job's own launcher gave.
  const bool names_rank =
      use.has_rank() && jobs_.at(intruder.job_id).record().spec().launcher() != "host";
  warn(intruder,
       absl::StrCat(names_rank ? absl::StrCat("rank ", use.rank()) : "the job", " uses ", gpu,
                    owner ? absl::StrCat(", which belongs to job ", owner->job_id)
                          : ", which the job was not given",
                    "; do not set CUDA_VISIBLE_DEVICES in the command or the code"));
  if (owner && owner->kind == Lease::Kind::kActive) {
    warn(*owner, absl::StrCat("job ", intruder.job_id, " also uses this job's ", gpu));
  }
}

void Cluster::OnInspection(const Host& host, const v1::Inspection& inspection, absl::Time now) {
  const Lease* lease = host.ActiveLease(inspection.attempt_id());
  if (lease == nullptr) return;
  Job& job = jobs_.at(lease->job_id);
  job.OnInspection(lease->machine_rank, inspection, now);
  Settle(job, now);
}

void Cluster::OnReport(Host& host, const v1::AttemptReport& report, absl::Time now) {
  const Lease* lease = host.ActiveLease(report.attempt_id());
  if (lease == nullptr) {
    OnUnwantedAttempt(host, report);
    return;
  }
  Job& job = jobs_.at(lease->job_id);
  job.OnReport(lease->machine_rank, report, now);
  Settle(job, now);
}

void Cluster::OnUnwantedAttempt(Host& host, const v1::AttemptReport& report) {
  const std::string& id = report.attempt_id();
  const auto lease = host.leases.find(id);
  const bool stray = lease != host.leases.end() && lease->second.kind == Lease::Kind::kStray;
  const bool failed = report.has_fault() || std::ranges::any_of(report.ranks(), HasFailed);
  if (stray && (failed || failed_strays_.contains(id))) {
    if (failed_strays_.size() > kMostFailedStrays) failed_strays_.clear();
    failed_strays_.insert(id);
    StopStrays(lease->second.job_id, kDefaultFailureGrace, id);
  }
  if (report.phase() == v1::AttemptReport::FINISHED) {
    if (host.leases.erase(id) > 0) OnHostChanged(host);
    AddOrder(host.name, id, orders_).mutable_forget();
  } else if (lease != host.leases.end()) {
    lease->second.survivors.assign(report.survivors().begin(), report.survivors().end());
    if (!report.survivors().empty()) OnHostChanged(host);
  }
}

// One that the controller never heard of may be a week's work, so it is left to run.
void Cluster::AddStray(Host& host, const v1::AttemptReport& report) {
  if (report.job_id() < last_job_id_ + kMostJobsBehind) {
    last_job_id_ = std::max(last_job_id_, report.job_id());
  }
  host.leases.try_emplace(report.attempt_id(),
                          Lease{.kind = Lease::Kind::kStray,
                                .job_id = report.job_id(),
                                .gpu_ids = {report.gpu_ids().begin(), report.gpu_ids().end()}});
}

// The host's answer settles it, even if it turns out to have nothing.
void Cluster::StopLease(Host& host, const std::string& attempt_id, absl::Duration grace) {
  Lease& lease = host.leases.at(attempt_id);
  lease.kind = Lease::Kind::kLeftover;
  lease.grace = ToProto(grace);
  changed_hosts_.insert(host.name);
  *AddOrder(host.name, attempt_id, orders_).mutable_stop()->mutable_grace() = lease.grace;
}

void Cluster::OnPort(const Host& host, const v1::PortReport& port, absl::Time now) {
  const Lease* lease = host.ActiveLease(port.attempt_id());
  if (lease == nullptr || lease->machine_rank != 0) return;
  const uint64_t job_id = lease->job_id;
  Job& job = jobs_.at(job_id);
  if (job.attempt().master_port() != 0) return;
  // Another job may have it and have yet to bind it, and a cut-off rank may still dial the last
  // one.
  const auto& attempts = job.record().attempts();
  const bool was_last = attempts.size() > 1 && attempts.rbegin()[1].master_port() == port.port();
  if (port.port() != 0 && job.record().spec().master_port() == 0 &&
      (was_last ||
       ports_.try_emplace({host.info.address(), port.port()}, job_id).first->second != job_id)) {
    job.Remind(0);
    return;
  }
  job.OnPort(port, now);
  Settle(job, now);
}

void Cluster::DeclareLost(Host& host, absl::Time now) {
  host.connected = false;
  host.lost = true;
  OnHostChanged(host);
  for (const auto& [attempt_id, lease] : std::map(host.leases)) {
    if (lease.kind != Lease::Kind::kActive) continue;
    Job& job = jobs_.at(lease.job_id);
    job.OnHostLost(lease.machine_rank, now);
    Settle(job, now);
  }
}

// Silence begins only when a heartbeat is due.
absl::Duration Cluster::SilenceAllowance() const {
  return heartbeat_interval() + settings_.host_timeout;
}

absl::Duration Cluster::ReconnectAllowance() const {
  return std::max(SilenceAllowance(), kLeastReconnectAllowance);
}

}  // namespace muster
