// Reads an attempt's spool in order, while its keeper may be adding to it and dropping from it.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "agent/keeper/channel/attempt_folder.h"

namespace muster {

class SpoolReader {
 public:
  explicit SpoolReader(AttemptFolder folder) : folder_(std::move(folder)) {}

  // The next whole records, or nothing if there are none yet.
  absl::StatusOr<std::string> Next();

  // Goes back to the oldest record that is still there.
  void Rewind() { segment_ = offset_ = 0; }

  // Every segment before this one has been read to its end.
  uint64_t segment() const { return segment_; }
  // What this and the next fail to remove goes with the folder in the end.
  void RemoveSegmentsBefore(uint64_t segment) const;

  // Unless the spool is complete, the newest stays, since the keeper has it open.
  void RemoveSegmentsOlderThan(absl::Time time, bool complete) const;

  const AttemptFolder& folder() const { return folder_; }

 private:
  absl::StatusOr<std::vector<uint64_t>> ListSegments() const;
  absl::StatusOr<std::string> ReadSegment();

  const AttemptFolder folder_;
  uint64_t segment_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace muster
