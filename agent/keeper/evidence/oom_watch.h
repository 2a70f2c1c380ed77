// Notices the kernel's kills for want of memory. SIGKILL alone proves nothing.
//
// The kernel's log names the pid, but it may be closed to this user, and inside a container its
// pids are another namespace's. A cgroup's count of kills says whose it was only if the job has
// that cgroup to itself.
#pragma once

#include <sys/types.h>

#include <deque>
#include <optional>
#include <string>

#include "agent/keeper/process/cgroup.h"
#include "common/base/times.h"
#include "common/os/event_loop.h"
#include "common/os/fd.h"
#include "proto/report.pb.h"

namespace muster {

class OomWatch {
 public:
  OomWatch(EventLoop& loop, const SteadyClock& clock);

  // Starts to watch. Earlier kills are ignored.
  void Start(const Cgroup& ranks);

  // Returns the kill of a rank that has just ended or, failing that, a recent one of that user's.
  std::optional<v1::OomKill> Find(pid_t rank, uid_t user);

 private:
  struct Kill {
    absl::Time seen;
    // The kernel's log line. It is empty if only the cgroup's counter showed the kill.
    std::string line;
  };

  void Look();
  void ReadKernelLog();
  // Returns nothing if the count cannot be read, so that a failure is not taken for a count of 0.
  std::optional<uint64_t> CountKills() const;

  const SteadyClock& clock_;
  Fd kernel_log_;
  std::string counter_path_;
  bool counts_only_ranks_ = false;
  std::optional<uint64_t> count_;
  std::deque<Kill> kills_;
  Event next_look_;
};

}  // namespace muster
