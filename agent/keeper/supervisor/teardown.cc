#include "agent/keeper/supervisor/teardown.h"

#include <algorithm>

namespace muster {
namespace {

// Each SIGCHLD starts a round. The keeper gets none when a deeper descendant dies and leaves it an
// orphan, so rounds also run at this interval.
constexpr absl::Duration kRoundInterval = absl::Milliseconds(200);

}  // namespace

void Teardown::Begin(int signal, absl::Duration grace, absl::Duration filter_grace,
                     absl::Time now) {
  if (!begun()) signal_ = signal;
  kill_time_ = std::min(kill_time_, now + grace);
  filter_signal_time_ = std::min(filter_signal_time_, now + filter_grace / 2);
  filter_kill_time_ = std::min(filter_kill_time_, now + filter_grace);
  Continue(now);
}

void Teardown::Continue(absl::Time now) {
  if (!begun()) return;
  next_round_ = now + kRoundInterval;
  if (!killing_) {
    // With no grace left, signal 0 finds the filters and disturbs nothing.
    const bool has_filters =
        runtime_.SignalNewChildren(now < kill_time_ || now < filter_kill_time_ ? signal_ : 0);
    if (now >= filter_signal_time_) runtime_.SignalFilters(now < filter_kill_time_ ? signal_ : 0);
    if (const absl::Time deadline = has_filters ? filter_kill_time_ : kill_time_; now < deadline) {
      next_round_ = std::min(next_round_, deadline);
      return;
    }
    killing_ = true;
    kill_time_ = now;
  }
  std::vector<pid_t> alive = runtime_.KillAll();
  if (now - kill_time_ > kStuckAfter && alive != stuck_) {
    stuck_ = std::move(alive);
    on_stuck_(stuck_);
  }
}

}  // namespace muster
