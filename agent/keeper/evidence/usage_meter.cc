#include "agent/keeper/evidence/usage_meter.h"

#include <algorithm>
#include <utility>

#include "agent/keeper/process/process_tree.h"
#include "common/os/procfs.h"

namespace muster {
namespace {

constexpr absl::Duration kLongestInterval = absl::Seconds(10);

}  // namespace

UsageMeter::UsageMeter(EventLoop& loop, const SteadyClock& clock, std::function<void()> on_due)
    : clock_(clock), due_(loop, [this, on_due = std::move(on_due)] {
        on_due();
        last_time_ = clock_.Now();
        interval_ = std::min(interval_ * 1.25, kLongestInterval);
        due_.After(interval_);
      }) {}

void UsageMeter::Start() {
  start_time_ = last_time_ = clock_.Now();
  due_.After(interval_);
}

v1::RankUse UsageMeter::Measure(pid_t pid) {
  v1::RankUse usage;
  absl::Duration cpu_time;
  for (const pid_t member : MainThreadsFamily(pid)) {
    const ProcessStat stat = ReadProcessStat(member);
    cpu_time += stat.cpu_time;
    usage.set_memory_bytes(usage.memory_bytes() + stat.resident_bytes);
  }
  // The total can fall, because a process that is orphaned no longer counts.
  const absl::Duration spent =
      std::max(cpu_time - std::exchange(cpu_times_[pid], cpu_time), absl::ZeroDuration());
  usage.set_cpu(static_cast<float>(absl::FDivDuration(spent, clock_.Now() - last_time_)));
  return usage;
}

}  // namespace muster
