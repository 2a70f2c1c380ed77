// Ends all of the keeper's descendants: a signal, a grace, then SIGKILL until they are gone.
#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"

#include "agent/keeper/cgroup.h"
#include "common/base/times.h"
#include "common/os/event_loop.h"

namespace muster {

// A process with much memory, on the GPU or pinned, takes some seconds to die.
inline constexpr absl::Duration kStuckAfter = absl::Seconds(30);

class Teardown {
 public:
  // `on_stuck` gets the processes that are still there long after SIGKILL, whenever they change.
  Teardown(EventLoop& loop, const Cgroup& cgroup,
           std::function<void(const std::vector<pid_t>&)> on_stuck);

  // A repeat can only shorten the grace.
  void Begin(int signal, absl::Duration grace);

  // Reaches the orphans of a process that has just ended. Does nothing before Begin.
  void Continue();

  bool begun() const { return kill_time_ != absl::InfiniteFuture(); }
  bool killing() const { return killing_; }

 private:
  const Cgroup& cgroup_;
  const std::function<void(const std::vector<pid_t>&)> on_stuck_;
  SteadyClock clock_;
  int signal_ = 0;
  absl::Time kill_time_ = absl::InfiniteFuture();
  bool killing_ = false;
  absl::flat_hash_set<pid_t> signalled_;
  std::vector<pid_t> stuck_;
  Event next_round_;
};

}  // namespace muster
