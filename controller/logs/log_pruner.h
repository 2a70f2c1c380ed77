// Keeps the log store within its age and size.
//
// The limit is the one given, or less if the disk would otherwise have too little left for the
// database. No attempt keeps more than a quarter of the limit, so one flood cannot push out
// everyone's logs. Past the limit, ended jobs' logs go, oldest first, and then the start of active
// jobs' logs.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace muster {

// One thread at a time. It measures every folder once, and after that only those written to.
class LogPruner {
 public:
  struct Round {
    std::set<std::string> written_folders;
    // Jobs after this one may be active too.
    uint64_t last_job_id = 0;
    std::set<uint64_t> active_jobs;
    std::set<uint64_t> expired_jobs;
    absl::Time expire_before = absl::InfinitePast();
  };

  LogPruner(std::string root, uint64_t limit_bytes)
      : root_(std::move(root)), limit_bytes_(limit_bytes) {}

  // What the disk is like after a round.
  struct Outcome {
    uint64_t log_bytes = 0;
    // How much may be written before the next round must have run.
    uint64_t room_bytes = 0;
  };

  // After an error nothing is forgotten, and the next round takes the work up again.
  absl::StatusOr<Outcome> Prune(const Round& round);

 private:
  struct Usage {
    uint64_t job_id = 0;
    uint64_t bytes = 0;
    absl::Time last_write;
  };

  absl::Status Measure(const std::string& folder);
  absl::Status RemoveOld(const Round& round, uint64_t limit_bytes);
  void Remove(const std::string& folder);
  // Takes from the start of the folders' largest files.
  absl::Status Trim(const std::vector<std::string>& folders, uint64_t target_bytes);

  const std::string root_;
  const uint64_t limit_bytes_;
  bool scanned_ = false;
  bool warned_ = false;
  std::set<std::string> unmeasured_;
  std::map<std::string, Usage> folders_;
  uint64_t total_bytes_ = 0;
};

}  // namespace muster
