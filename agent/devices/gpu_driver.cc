#include "agent/devices/gpu_driver.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"

#include "agent/attempts/mark.h"
#include "agent/devices/discovery.h"
#include "common/base/logging.h"
#include "common/os/environment.h"

namespace muster {
namespace {

// A failing GPU can repeat itself thousands of times a second.
constexpr absl::Duration kRepeatWindow = absl::Seconds(10);
constexpr absl::Duration kFirstPause = absl::Seconds(1);
constexpr absl::Duration kLongestPause = absl::Seconds(30);

GpuDriver::Process Identify(pid_t pid) {
  Environment env = EnvironmentOf(pid).value_or(Environment());
  GpuDriver::Process process{.mark = env[kMarkVariable]};
  const std::string& number =
      env[env.contains("PADDLE_GLOBAL_RANK") ? "PADDLE_GLOBAL_RANK" : "RANK"];
  if (uint32_t rank = 0; absl::SimpleAtoi(number, &rank)) process.rank = rank;
  return process;
}

}  // namespace

GpuDriver::Sight GpuDriver::Look(const std::set<std::string>& gpus_of_jobs, bool drained) {
  const bool is_wanted = !drained || !gpus_of_jobs.empty();
  if (gpus_of_jobs.empty() && (drained || has_trouble())) Close();
  if (!nvml_ && (has_trouble() ? clock_.Now() >= next_try_ : is_wanted)) Open();
  if (!nvml_) return {.info = info_};

  Sight sight{.is_final = nvml_->driver_version().empty()};
  for (const size_t gpu : gpus_) {
    const std::string id = absl::StrCat(gpu);
    const absl::StatusOr<std::vector<pid_t>> pids = nvml_->Processes(gpu);
    if (absl::IsDataLoss(pids.status()) && !has_trouble()) {
      info_.set_device_trouble(absl::StrCat("cannot use GPU ", id, ": ", pids.status().message()));
    }
    if (!pids.ok()) continue;
    std::ranges::transform(*pids, std::back_inserter(sight.processes[id]), Identify);
    if (!gpus_of_jobs.contains(id)) continue;
    if (auto usage = nvml_->MeasureUsage(gpu)) {
      sight.usages.emplace_back(*std::move(usage)).set_id(id);
    }
  }
  sight.info = info_;
  return sight;
}

void GpuDriver::Open() {
  Nvml& nvml = nvml_.emplace();
  nvml.Open();
  info_ = DiscoverDevices(nvml, "", CurrentEnvironment());
  had_library_ |= nvml.has_library();
  // An admin may be replacing the driver, so it must be looked for again.
  if (had_library_ && !nvml.has_library() && info_.devices().empty()) {
    info_.set_device_trouble(
        "has lost NVIDIA's library; install the driver, or restart the agent if it has no GPU");
  }
  pause_ =
      has_trouble() ? std::clamp(2 * pause_, kFirstPause, kLongestPause) : absl::ZeroDuration();
  next_try_ = clock_.Now() + pause_;
  // With a GPU missing, the numbers of the others cannot be trusted.
  if (has_trouble()) {
    Close();
    return;
  }
  for (const v1::Device& device : info_.devices()) {
    if (size_t gpu = 0; absl::SimpleAtoi(device.id(), &gpu) && gpu < nvml.gpus().size()) {
      gpus_.push_back(gpu);
    }
  }
  if (gpus_.empty()) return;
  watcher_ = std::jthread(
      [this, &nvml, gpus = gpus_](const std::stop_token& stop) { WatchErrors(nvml, gpus, stop); });
}

void GpuDriver::Close() {
  watcher_ = std::jthread();
  gpus_.clear();
  nvml_.reset();
}

void GpuDriver::WatchErrors(const Nvml& nvml, const std::vector<size_t>& gpus,
                            const std::stop_token& stop) const {
  std::map<std::pair<size_t, uint32_t>, absl::Time> last_told;
  nvml.WatchXids(gpus, stop, [&](size_t gpu, uint32_t xid) {
    absl::Time& last = last_told[{gpu, xid}];
    if (absl::AbsDuration(absl::Now() - last) < kRepeatWindow) return;
    last = absl::Now();
    LogWarning("GPU ", gpu, " reported Xid ", xid);
    v1::GpuEvent event;
    event.set_gpu_id(absl::StrCat(gpu));
    event.set_xid(xid);
    *event.mutable_time() = ToProto(last);
    on_error_(event);
  });
}

}  // namespace muster
