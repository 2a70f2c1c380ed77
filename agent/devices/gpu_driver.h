// The agent's dealings with the GPUs' driver: what is there, what is wrong, and who uses what.
//
// It lets go of the driver while the host has no job on a GPU and is drained or has trouble, so
// that an admin can reset a GPU or replace the driver without stopping the agent.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "agent/devices/nvml.h"
#include "common/base/times.h"
#include "proto/agent.pb.h"

namespace muster {

// One thread at a time. A look may block for long on a GPU that has failed.
class GpuDriver {
 public:
  struct Process {
    // These are from its environment, and are unset if it has none or cannot be read.
    std::string mark;
    std::optional<uint32_t> rank;
  };
  struct Sight {
    // Only what is about devices.
    v1::HostInfo info;
    // By GPU. One that did not answer is left out.
    std::map<std::string, std::vector<Process>> processes;
    std::vector<v1::GpuUsage> usages;
    // There is no driver to ask, so another look would show nothing new.
    bool is_final = false;
  };

  // `on_error` runs on a thread of its own, for each error that the driver reports.
  explicit GpuDriver(std::function<void(const v1::GpuEvent&)> on_error)
      : on_error_(std::move(on_error)) {}

  Sight Look(const std::set<std::string>& gpus_of_jobs, bool drained);

 private:
  void Open();
  void Close();
  void WatchErrors(const Nvml& nvml, const std::vector<size_t>& gpus,
                   const std::stop_token& stop) const;
  bool has_trouble() const { return !info_.device_trouble().empty(); }

  const std::function<void(const v1::GpuEvent&)> on_error_;
  const SteadyClock clock_;
  v1::HostInfo info_;
  absl::Time next_try_ = absl::InfinitePast();
  absl::Duration pause_;
  std::optional<Nvml> nvml_;
  bool had_library_ = false;
  // The host's devices, by their place in NVML's list.
  std::vector<size_t> gpus_;
  std::jthread watcher_;
};

}  // namespace muster
