#include "agent/devices/gpu_events.h"

#include <map>
#include <thread>

#include "absl/strings/numbers.h"

#include "common/base/logging.h"
#include "common/base/times.h"

namespace muster {
namespace {

// A failing GPU can repeat itself thousands of times a second.
constexpr absl::Duration kRepeatWindow = absl::Seconds(10);

}  // namespace

void WatchGpuEvents(const Nvml& nvml, const v1::HostInfo& info,
                    std::function<void(const v1::AgentMessage&)> tell) {
  std::vector<size_t> gpus;
  for (const v1::Device& device : info.devices()) {
    if (size_t gpu = 0; absl::SimpleAtoi(device.id(), &gpu) && gpu < nvml.gpus().size()) {
      gpus.push_back(gpu);
    }
  }
  if (gpus.empty()) return;
  std::thread([&nvml, gpus, tell = std::move(tell)] {
    std::map<std::pair<size_t, uint32_t>, absl::Time> last_told;
    nvml.WatchXids(gpus, [&](size_t gpu, uint32_t xid) {
      absl::Time& last = last_told[{gpu, xid}];
      if (absl::AbsDuration(absl::Now() - last) < kRepeatWindow) return;
      last = absl::Now();
      LogWarning("GPU ", gpu, " reported Xid ", xid);
      v1::AgentMessage message;
      v1::GpuEvent& event = *message.mutable_gpu_event();
      event.set_gpu_id(absl::StrCat(gpu));
      event.set_xid(xid);
      *event.mutable_time() = ToProto(last);
      tell(message);
    });
  }).detach();
}

}  // namespace muster
