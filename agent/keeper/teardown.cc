#include "agent/keeper/teardown.h"

#include <algorithm>
#include <utility>

#include "agent/keeper/process_tree.h"

namespace muster {
namespace {

// Deaths drive the teardown. The timer is for orphans of a process that was not the keeper's own
// child, of which it gets no signal.
constexpr absl::Duration kRoundInterval = absl::Milliseconds(200);

}  // namespace

Teardown::Teardown(EventLoop& loop, const Cgroup& cgroup,
                   std::function<void(const std::vector<pid_t>&)> on_stuck)
    : cgroup_(cgroup), on_stuck_(std::move(on_stuck)), next_round_(loop, [this] { Continue(); }) {}

void Teardown::Begin(int signal, absl::Duration grace) {
  if (!begun()) signal_ = signal;
  kill_time_ = std::min(kill_time_, clock_.Now() + grace);
  Continue();
}

void Teardown::Continue() {
  if (!begun()) return;
  const absl::Duration grace_left = kill_time_ - clock_.Now();
  if (grace_left > absl::ZeroDuration()) {
    SignalNewChildren(signal_, signalled_);
    next_round_.After(std::min(grace_left, kRoundInterval));
    return;
  }
  killing_ = true;
  cgroup_.Kill();
  std::vector<pid_t> alive = KillDescendants();
  next_round_.After(kRoundInterval);
  if (-grace_left > kStuckAfter && alive != stuck_) {
    stuck_ = std::move(alive);
    on_stuck_(stuck_);
  }
}

}  // namespace muster
