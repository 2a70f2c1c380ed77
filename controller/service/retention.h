// Drops old jobs and logs, a round at a time.
#pragma once

#include <set>
#include <string>

#include "absl/synchronization/mutex.h"

#include "controller/logs/log_pruner.h"
#include "controller/service/coordinator.h"

namespace muster {

struct RetentionSettings {
  absl::Duration keep_for = absl::Hours(90 * 24);
  uint64_t job_limit = 200'000;
  uint64_t log_limit_bytes = uint64_t{50} << 30;
};

// It belongs to the control loop, has a thread of its own for the files, and must not be destroyed.
class Retention {
 public:
  Retention(EventLoop& control_loop, Coordinator& coordinator, std::string log_root,
            const RetentionSettings& settings);

  // From any thread. A flood brings the next round forward.
  void OnWritten(const std::string& folder, uint64_t bytes);

 private:
  void RunWithin(absl::Duration delay);
  void ExpireJobs();
  void PruneLogs(const std::vector<uint64_t>& expired_jobs);

  EventLoop& control_loop_;
  Coordinator& coordinator_;
  const RetentionSettings settings_;

  bool running_ = false;
  absl::Time due_ = absl::InfiniteFuture();
  Event next_round_;

  EventLoop file_loop_;
  LogPruner pruner_;

  absl::Mutex mutex_;
  std::set<std::string> written_folders_ ABSL_GUARDED_BY(mutex_);
  uint64_t written_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace muster
