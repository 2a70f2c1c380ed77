// All of the keeper's writing to disk, on a thread of its own so that a slow disk delays no signal.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"

#include "agent/keeper/channel/attempt_folder.h"
#include "common/job/log_record.h"
#include "common/os/fd.h"

namespace muster {

// When it must drop output it drops the oldest, since the end has the traceback. Readers see the
// gap in the records' sequence numbers.
class SpoolWriter {
 public:
  // Both run on the writer's thread.
  struct Handlers {
    // Some of the queue has been written, or given up on.
    std::function<void()> on_progress;
    // Gets whether the final report reached the disk.
    std::function<void(bool)> on_finished;
  };

  SpoolWriter(AttemptFolder folder, uint64_t limit_bytes, Handlers handlers);
  // Waits for the queue to be written.
  ~SpoolWriter();

  // This never blocks. Once the queue is well past full, output is dropped.
  void Add(const LogRecord& record);
  bool full() const;

  // Writes what is queued and then this report, and ends the thread. Only the first call counts.
  void Finish(std::string report);

 private:
  void Run();
  void WriteBlock(const std::string& block);
  bool TryWrite(const std::string& block);
  void RemoveOldestSegment();

  const AttemptFolder folder_;
  const uint64_t segment_bytes_;
  const uint64_t most_segments_;
  const Handlers handlers_;

  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  std::deque<std::string> blocks_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::string> report_ ABSL_GUARDED_BY(mutex_);

  // Only the writer's thread uses these.
  Fd segment_;
  uint64_t segment_size_ = 0;
  uint64_t segment_number_ = 0;
  uint64_t oldest_segment_ = 0;

  std::thread thread_;
};

}  // namespace muster
