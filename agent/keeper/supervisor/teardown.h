// Decides when the keeper's descendants are signalled: a stop signal, a grace, and then SIGKILL
// until they are gone.
//
// A filter of the output, such as `tee` or `ts`, ends by itself once it has passed the last lines
// on. So it gets the signal only when half of its grace has gone.
#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "agent/keeper/supervisor/runtime.h"

namespace muster {

// A process counts as stuck this long after SIGKILL. One with much GPU or pinned memory takes some
// seconds to die.
inline constexpr absl::Duration kStuckAfter = absl::Seconds(30);

class Teardown {
 public:
  // `on_stuck` gets the stuck processes, whenever they change.
  Teardown(Runtime& runtime, std::function<void(const std::vector<pid_t>&)> on_stuck)
      : runtime_(runtime), on_stuck_(std::move(on_stuck)) {}

  // While a filter is alive, `filter_grace` holds in place of `grace`. A second call can only
  // shorten them.
  void Begin(int signal, absl::Duration grace, absl::Duration filter_grace, absl::Time now);
  // Call this when a process has ended, to reach its orphans, and at next_round().
  void Continue(absl::Time now);

  bool begun() const { return kill_time_ != absl::InfiniteFuture(); }
  bool killing() const { return killing_; }
  absl::Time next_round() const { return next_round_; }

 private:
  Runtime& runtime_;
  const std::function<void(const std::vector<pid_t>&)> on_stuck_;
  int signal_ = 0;
  absl::Time kill_time_ = absl::InfiniteFuture();
  absl::Time filter_signal_time_ = absl::InfiniteFuture();
  absl::Time filter_kill_time_ = absl::InfiniteFuture();
  absl::Time next_round_ = absl::InfiniteFuture();
  bool killing_ = false;
  std::vector<pid_t> stuck_;
};

}  // namespace muster
