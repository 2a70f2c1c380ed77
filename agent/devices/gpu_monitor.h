// Tells the controller about the host's GPUs: which there are, what is wrong with them, which are
// used by processes that should not have them, and how busy the others are.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/attempts/attempts.h"
#include "agent/devices/gpu_driver.h"
#include "common/os/event_loop.h"

namespace muster {

// It asks the driver in the background. It belongs to its loop, and must not be destroyed.
class GpuMonitor {
 public:
  struct Handlers {
    // Gets only what is about devices: after the first look, and whenever that changes.
    std::function<void(const v1::HostInfo&)> on_devices;
    // It may be called on any thread.
    std::function<void(const v1::AgentMessage&)> tell_controller;
  };

  GpuMonitor(EventLoop& loop, std::string host_name, const Attempts& attempts, Handlers handlers);

  void SetDrained(bool drained);

  // Those that jobs have, as of a few seconds ago.
  void AddUsage(v1::Usage& usage) const {
    usage.mutable_gpus()->Assign(usages_.begin(), usages_.end());
  }

 private:
  std::set<std::string> GpusOfJobs() const;
  void Look(absl::Duration patience);
  void OnSight(const GpuDriver::Sight& sight, std::set<std::string> gpus_of_jobs);
  void ReportDevices(const v1::HostInfo& info);
  void ReportForeignUse(const GpuDriver::Sight& sight) const;

  EventLoop& loop_;
  const std::string host_name_;
  const Attempts& attempts_;
  const Handlers handlers_;
  GpuDriver driver_;
  bool drained_ = false;
  Event next_look_;
  Event overdue_;
  std::optional<v1::HostInfo> reported_devices_;
  std::set<std::string> reported_busy_;
  std::vector<v1::GpuUsage> usages_;
};

}  // namespace muster
