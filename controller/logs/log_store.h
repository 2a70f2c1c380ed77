// Writes what hosts ship: a folder for each attempt, and in it a file for each source. So reading
// one rank costs nothing for the others.
#pragma once

#include <atomic>
#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

#include "proto/agent.pb.h"

namespace muster {

// The logs of one attempt that one host may write.
struct HostLogs {
  uint64_t job_id = 0;
  std::string folder;
  v1::JobHost host;
  // The launchers of a script may put any rank below this number on this host.
  uint32_t movable_ranks = 0;
  // Those of them that the host has sent output of, which Append notes for Sync.
  mutable std::set<int32_t> ranks_seen;

  bool Includes(int32_t source) const;
  // Flushes them to disk. Any thread may do this.
  absl::Status Sync() const;
};

// Since the controller started. Any thread may read them.
struct LogCounts {
  std::atomic<uint64_t> stored_bytes = 0;
  std::atomic<uint64_t> lost_bytes = 0;
};

// One thread at a time.
class LogStore {
 public:
  explicit LogStore(std::string root) : root_(std::move(root)) {}

  // Safe on any thread.
  std::string FolderOf(uint64_t job_id, const std::string& attempt_id) const;

  // Stores the records that are new, whole and the host's own. Adds their sources to `grown`.
  absl::Status Append(const HostLogs& logs, const v1::LogBatch& batch, std::vector<int32_t>& grown);

  // Whether there is room to write again.
  absl::Status Probe() const;

  const LogCounts& counts() const { return counts_; }

 private:
  absl::StatusOr<uint64_t> NextSequence(const std::string& path);

  const std::string root_;
  LogCounts counts_;
  // A cache, by path.
  absl::flat_hash_map<std::string, uint64_t> next_sequences_;
};

}  // namespace muster
