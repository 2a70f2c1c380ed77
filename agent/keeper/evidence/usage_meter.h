// Measures what ranks use, now and then: often at first, and then every ten seconds.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>

#include "common/base/times.h"
#include "common/os/event_loop.h"
#include "proto/report.pb.h"

namespace muster {

class UsageMeter {
 public:
  // `on_due` should call Measure for each rank that is alive.
  UsageMeter(EventLoop& loop, const SteadyClock& clock, std::function<void()> on_due);

  // Call this when the ranks start.
  void Start();

  // Returns the memory of the process and its descendants, and their CPU use since the last call.
  v1::RankUse Measure(pid_t pid);

  absl::Time start_time() const { return start_time_; }

 private:
  const SteadyClock& clock_;
  absl::Time start_time_;
  absl::Time last_time_;
  absl::Duration interval_ = absl::Seconds(1);
  std::map<pid_t, absl::Duration> cpu_times_;
  Event due_;
};

}  // namespace muster
