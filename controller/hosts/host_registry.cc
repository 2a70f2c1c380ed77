#include "controller/hosts/host_registry.h"

#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {
namespace {

// A false stop costs more than a slow one, and a closed connection shows that the host was alive.
constexpr absl::Duration kLeastReconnectAllowance = absl::Minutes(1);

absl::Status CheckSameMachine(const Host& host, const v1::HostInfo& info) {
  if (host.leases.empty()) return absl::OkStatus();
  // A host that restarts keeps its address, and an agent that restarts keeps its folder.
  const v1::HostInfo& known = host.info;
  const bool same = known.boot_id() == info.boot_id() ? known.state_folder() == info.state_folder()
                                                      : known.address() == info.address();
  if (same || known.boot_id().empty() || info.boot_id().empty()) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat("another agent, at ", known.address(),
                                               ", has jobs as ", host.name,
                                               "; was this one's state folder copied?"));
}

}  // namespace

HostRegistry::HostRegistry(absl::Duration host_timeout, DrainCap drain_cap,
                           const std::vector<v1::HostRecord>& stored,
                           std::vector<HostOrder>& orders, absl::Time now)
    : host_timeout_(host_timeout), drain_cap_(drain_cap), orders_(orders), start_time_(now) {
  for (const v1::HostRecord& record : stored) {
    hosts_[record.name()] = Host::FromRecord(record);
    deadlines_.Set(record.name(), now + ReconnectAllowance());
    if (record.drain_held_back()) held_back_drains_.push_back(record.name());
  }
  ApplyDrainCap();
}

std::map<std::string, std::optional<v1::HostRecord>> HostRegistry::TakeChanges(absl::Time now) {
  std::map<std::string, std::optional<v1::HostRecord>> records;
  for (const std::string& name : std::exchange(changed_, {})) {
    records[name] = std::nullopt;
    if (const auto host = hosts_.find(name); host != hosts_.end()) {
      host->second.NoteAvailability(now);
      records[name] = host->second.ToRecord();
    }
  }
  return records;
}

absl::Status HostRegistry::CheckNotTwin(const std::string& name, const v1::Hello& hello,
                                        absl::Time now) const {
  const auto found = hosts_.find(name);
  if (found == hosts_.end() || found->second.lost) return absl::OkStatus();
  const Host& host = found->second;
  RETURN_IF_ERROR(CheckSameMachine(host, hello.info()));
  // If they took turns, each would fail the other's jobs.
  if (host.connected && host.instance != hello.instance() &&
      now - host.last_heard < 2 * heartbeat_interval()) {
    return absl::AlreadyExistsError(absl::StrCat("another agent is connected as ", name,
                                                 "; was this one's state folder copied?"));
  }
  return absl::OkStatus();
}

bool HostRegistry::NoteRefusal(const std::string& name, const std::string& why) {
  Host& host = hosts_.try_emplace(name, Host{.name = name, .lost = true}).first->second;
  return std::exchange(host.refusal, why) != why;
}

void HostRegistry::OnHello(const std::string& name, const v1::Hello& hello, absl::Time now) {
  Host& host = hosts_[name];
  host.name = name;
  UpdateInfo(host, hello.info());
  // A cap that is a percentage grows with the cluster.
  ApplyDrainCap();
  if (host.lost || host.unavailable_since || !hello.condition().trouble().empty()) {
    OnChanged(host);
  }
  host.connected = true;
  host.instance = hello.instance();
  host.last_heard = now;
  host.busy_gpus = {hello.busy().ids().begin(), hello.busy().ids().end()};
  host.trouble = Printable(hello.condition().trouble());
  host.refusal.clear();
  host.lost = false;
  if (now < start_time_ + ReconnectAllowance()) no_loss_before_ = now + SilenceAllowance();
  deadlines_.Set(name, now + SilenceAllowance());
  capacity_changed_ = true;

  for (const v1::GpuEvent& event : hello.gpu_events()) OnGpuEvent(host, event);
  ReconcileLeases(host, hello);
}

void HostRegistry::OnMessage(const std::string& name, const v1::AgentMessage& message,
                             absl::Time now) {
  Host& host = hosts_.at(name);
  host.last_heard = now;
  deadlines_.Set(name, now + SilenceAllowance());
  if (message.has_gpu_event()) OnGpuEvent(host, message.gpu_event());
  if (message.has_busy()) {
    host.busy_gpus = {message.busy().ids().begin(), message.busy().ids().end()};
    capacity_changed_ = true;
  }
  if (message.has_condition()) {
    host.trouble = Printable(message.condition().trouble());
    OnChanged(host);
  }
  if (message.has_health_passed()) ClearDefect(host, v1::Defect::HEALTH_CHECK_FAILED);
}

void HostRegistry::OnDisconnected(const std::string& name, absl::Time now) {
  const auto found = hosts_.find(name);
  if (found == hosts_.end() || !found->second.connected) return;
  found->second.connected = false;
  deadlines_.Set(name, now + ReconnectAllowance());
  capacity_changed_ = true;
}

std::optional<std::string> HostRegistry::TakeLost(absl::Time now) {
  deadlines_.PostponeTo(no_loss_before_);
  std::optional<std::string> name = deadlines_.TakeDue(now);
  if (!name) return name;
  Host& host = hosts_.at(*name);
  host.connected = false;
  host.lost = true;
  OnChanged(host);
  return name;
}

void HostRegistry::Remove(const std::string& name) {
  OnChanged(hosts_.at(name));
  deadlines_.Set(name, absl::InfiniteFuture());
  hosts_.erase(name);
  std::erase(held_back_drains_, name);
  ApplyDrainCap();
}

void HostRegistry::OnChanged(const Host& host) {
  changed_.insert(host.name);
  capacity_changed_ = true;
}

// Silence begins only when a heartbeat is due.
absl::Duration HostRegistry::SilenceAllowance() const {
  return heartbeat_interval() + host_timeout_;
}

absl::Duration HostRegistry::ReconnectAllowance() const {
  return std::max(SilenceAllowance(), kLeastReconnectAllowance);
}

}  // namespace muster
