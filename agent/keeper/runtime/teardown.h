// Ends all of the keeper's descendants: a signal, a grace, then SIGKILL until they are gone.
//
// A process that reads a pipe, and is no rank's worker, is taken for a filter of the output, such
// as `tee` or `ts`. A filter ends by itself once it has passed the last lines on, so it gets the
// signal only when half of the grace has gone.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/time/time.h"

#include "agent/keeper/process/cgroup.h"
#include "common/base/times.h"
#include "common/os/event_loop.h"
#include "common/os/fd.h"

namespace muster {

// A process with much memory, on the GPU or pinned, takes some seconds to die.
inline constexpr absl::Duration kStuckAfter = absl::Seconds(30);

class Teardown {
 public:
  struct Handlers {
    // Gets the processes that are still there long after SIGKILL, whenever they change.
    std::function<void(const std::vector<pid_t>&)> on_stuck;
    // The filter is about to be ended, and may hold output that it has not passed on.
    std::function<void(pid_t)> on_filter_cut;
  };

  Teardown(EventLoop& loop, const Cgroup& cgroup, Handlers handlers);

  // Call it before Begin. Without it, nothing is taken for a filter.
  void SpareFilters(absl::flat_hash_set<pid_t> workers) { workers_ = std::move(workers); }

  // While a filter is alive, `filter_grace` holds in place of `grace`. A repeat can only shorten
  // them.
  void Begin(int signal, absl::Duration grace, absl::Duration filter_grace);

  // Reaches the orphans of a process that has just ended. Does nothing before Begin.
  void Continue();

  bool begun() const { return kill_time_ != absl::InfiniteFuture(); }
  bool killing() const { return killing_; }

 private:
  bool NoteIfFilter(pid_t pid);
  void CutFilters(int signal);
  void Kill();

  const Cgroup& cgroup_;
  const Handlers handlers_;
  SteadyClock clock_;
  int signal_ = 0;
  absl::Time kill_time_ = absl::InfiniteFuture();
  absl::Time filter_signal_time_ = absl::InfiniteFuture();
  absl::Time filter_kill_time_ = absl::InfiniteFuture();
  bool killing_ = false;
  absl::flat_hash_set<pid_t> signalled_;
  std::optional<absl::flat_hash_set<pid_t>> workers_;
  // Those that have been spared so far, with their pidfds.
  std::map<pid_t, Fd> filters_;
  std::vector<pid_t> stuck_;
  Event next_round_;
};

}  // namespace muster
