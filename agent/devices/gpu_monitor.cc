#include "agent/devices/gpu_monitor.h"

#include <utility>

#include "absl/strings/numbers.h"

namespace muster {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(2);

}  // namespace

GpuMonitor::GpuMonitor(EventLoop& loop, const Nvml& nvml, const v1::HostInfo& info,
                       Handlers handlers)
    : loop_(loop),
      nvml_(nvml),
      info_(info),
      handlers_(std::move(handlers)),
      next_look_(loop, [this] { Look(); }) {
  if (nvml.gpus().empty()) return;
  driver_loop_.RunInBackground();
  Report(FindBusy(handlers_.gpus_of_jobs()), {});
}

std::set<std::string> GpuMonitor::FindBusy(const std::set<std::string>& skipped) const {
  std::set<std::string> busy;
  for (const v1::Device& device : info_.devices()) {
    if (size_t index = 0; !skipped.contains(device.id()) && absl::SimpleAtoi(device.id(), &index) &&
                          nvml_.HasProcesses(index)) {
      busy.insert(device.id());
    }
  }
  return busy;
}

std::vector<v1::GpuUse> GpuMonitor::Measure(const std::set<std::string>& ids) const {
  std::vector<v1::GpuUse> uses;
  for (const std::string& id : ids) {
    size_t index = 0;
    if (!absl::SimpleAtoi(id, &index) || index >= nvml_.gpus().size()) continue;
    if (auto use = nvml_.MeasureUse(index)) uses.emplace_back(*std::move(use)).set_id(id);
  }
  return uses;
}

void GpuMonitor::Look() {
  driver_loop_.Post([this, skipped = handlers_.gpus_of_jobs()] {
    loop_.Post([this, skipped, busy = FindBusy(skipped), uses = Measure(skipped)] {
      uses_ = uses;
      Report(busy, skipped);
    });
  });
}

void GpuMonitor::Report(std::set<std::string> busy, std::set<std::string> skipped) {
  next_look_.After(kInterval);
  // A job's processes are not told from others, so a GPU that had one at either end of the look
  // stays as it was.
  skipped.merge(handlers_.gpus_of_jobs());
  for (const std::string& id : skipped) {
    busy.erase(id);
    if (reported_.contains(id)) busy.insert(id);
  }
  if (busy == reported_) return;
  reported_ = std::move(busy);
  v1::AgentMessage message;
  message.mutable_busy()->mutable_ids()->Assign(reported_.begin(), reported_.end());
  handlers_.tell_controller(message);
}

}  // namespace muster
