// Finding places in one source's log file. A file that is missing is empty, and one that cannot be
// read is an error.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "common/job/log_record.h"

namespace muster {

// The file of a source, in its attempt's folder.
std::string LogFilePath(const std::string& folder, int32_t source);

// Frees the disk space of a file's start. Offsets stay as they are, so it may be in use.
absl::Status DropAllButLast(const std::string& path, uint64_t bytes);

struct LogPosition {
  // Of a record's start, or the end of the last.
  uint64_t offset = 0;
  // Output before this is not wanted. It may lie within the record at `offset`.
  uint64_t sequence = 0;
};

// Reads a file's records from its end, passing over damage.
class BackwardReader {
 public:
  static absl::StatusOr<BackwardReader> Open(std::string path);

  // The record stays valid until the next call, or until the reader is moved.
  absl::StatusOr<std::optional<LogRecord>> Previous();

  // Where the record last returned starts.
  uint64_t offset() const { return offset_; }

 private:
  BackwardReader(std::string path, uint64_t size) : path_(std::move(path)), offset_(size) {}

  std::string path_;
  uint64_t offset_;
  // Starts with the `unread_` bytes that come just before `offset_`.
  std::string buffer_;
  size_t unread_ = 0;
};

// Reads a file's records in order, passing over damage. The file may grow meanwhile.
class ForwardReader {
 public:
  ForwardReader(std::string path, uint64_t offset, size_t buffer_size)
      : path_(std::move(path)), offset_(offset), buffer_size_(buffer_size) {}

  // Nothing if the file has no more for now. Valid as for BackwardReader.
  absl::StatusOr<std::optional<LogRecord>> Next();

  // Where the record last returned ends.
  uint64_t offset() const { return offset_; }

 private:
  std::optional<LogRecord> NextInBuffer();

  std::string path_;
  uint64_t offset_;
  size_t buffer_size_;
  // From `used_` on, it holds the bytes that come at `offset_`.
  std::string buffer_;
  size_t used_ = 0;
};

// The first record that is wanted, where all after such a record are too. It bisects.
absl::StatusOr<LogPosition> FindFirst(const std::string& path,
                                      const std::function<bool(const LogRecord&)>& wanted);

}  // namespace muster
