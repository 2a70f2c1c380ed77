// Tells the controller which GPUs processes outside Muster are using, and how busy the others are.
#pragma once

#include <set>
#include <string>

#include "agent/attempts.h"
#include "agent/devices/nvml.h"
#include "common/event_loop.h"

namespace muster {

// It asks the driver on a thread of its own. It belongs to the loop of `attempts`, and must not be
// destroyed.
class GpuMonitor {
 public:
  // Takes the first look at once, so that the result is in the host's first hello.
  GpuMonitor(EventLoop& loop, const Nvml& nvml, const v1::HostInfo& info, const Attempts& attempts,
             Machine& machine);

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
  const Attempts& attempts_;
  Machine& machine_;
  EventLoop driver_loop_;
  Event next_look_;
  std::set<std::string> reported_;
  std::vector<v1::GpuUse> uses_;
};

}  // namespace muster
