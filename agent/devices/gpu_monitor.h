// Tells the controller which GPUs processes outside Muster are using, and how busy the others are.
#pragma once

#include <functional>
#include <set>
#include <string>

#include "agent/devices/nvml.h"
#include "common/os/event_loop.h"
#include "proto/agent.pb.h"

namespace muster {

// It asks the driver on a thread of its own. It belongs to its loop, and must not be destroyed.
class GpuMonitor {
 public:
  struct Handlers {
    std::function<std::set<std::string>()> gpus_of_jobs;
    std::function<void(const v1::AgentMessage&)> tell_controller;
  };

  // Takes the first look at once, so that the result is in the host's first hello.
  GpuMonitor(EventLoop& loop, const Nvml& nvml, const v1::HostInfo& info, Handlers handlers);

  // Those that jobs have, as of a few seconds ago.
  void AddUse(v1::Use& use) const { use.mutable_gpus()->Assign(uses_.begin(), uses_.end()); }

 private:
  std::set<std::string> FindBusy(const std::set<std::string>& skipped) const;
  std::vector<v1::GpuUse> Measure(const std::set<std::string>& ids) const;
  void Look();
  void Report(std::set<std::string> busy, std::set<std::string> skipped);

  EventLoop& loop_;
  const Nvml& nvml_;
  const v1::HostInfo& info_;
  const Handlers handlers_;
  EventLoop driver_loop_;
  Event next_look_;
  std::set<std::string> reported_;
  std::vector<v1::GpuUse> uses_;
};

}  // namespace muster
