#include "controller/logs/log_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "common/base/status.h"
#include "common/os/fd.h"

namespace muster {
namespace {

constexpr size_t kSmallRead = 4096;
// Wherever it starts, a stretch this long holds a whole record.
constexpr size_t kLargeRead = 2 * kMaxRecordSize;

uint64_t SizeOf(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 ? info.st_size : 0;
}

// Opened for each read, since a job may have more ranks than the controller has descriptors.
std::string ReadPart(const std::string& path, uint64_t offset, size_t most) {
  const uint64_t size = SizeOf(path);
  if (size <= offset) return "";
  const Fd file = Open(path, O_RDONLY).value_or(Fd());
  return ReadAt(file.get(), offset, std::min<uint64_t>(most, size - offset)).value_or("");
}

// Past the hole that DropAllButLast leaves.
uint64_t DataStart(const std::string& path) {
  const Fd file = Open(path, O_RDONLY).value_or(Fd());
  return std::max<off_t>(lseek(file.get(), 0, SEEK_DATA), 0);
}

}  // namespace

absl::Status DropAllButLast(const std::string& path, uint64_t bytes) {
  const uint64_t size = SizeOf(path);
  const uint64_t kept = std::max<uint64_t>(bytes, kLargeRead);
  if (size <= kept) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Fd file, Open(path, O_WRONLY));
  if (fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                static_cast<off_t>(size - kept)) != 0) {
    return ErrnoError("cannot free the start of ", path);
  }
  return absl::OkStatus();
}

std::string LogFilePath(const std::string& folder, int32_t source) {
  return source >= 0 ? absl::StrCat(folder, "/rank-", source)
                     : absl::StrCat(folder, "/host-", -1 - source);
}

BackwardReader::BackwardReader(std::string path) : path_(std::move(path)), offset_(SizeOf(path_)) {}

std::optional<LogRecord> BackwardReader::Previous() {
  while (offset_ > 0) {
    if (const auto record = LastRecord({buffer_.data(), unread_})) {
      unread_ -= record->encoded_size();
      offset_ -= record->encoded_size();
      return record;
    }
    if (unread_ >= std::min<uint64_t>(offset_, kMaxRecordSize)) {
      // No record ends here.
      --unread_;
      --offset_;
      continue;
    }
    unread_ = std::min<uint64_t>(offset_, buffer_.empty() ? kSmallRead : kLargeRead);
    buffer_ = ReadPart(path_, offset_ - unread_, unread_);
    if (buffer_.size() != unread_ || (buffer_.starts_with('\0') && DataStart(path_) >= offset_)) {
      offset_ = 0;
    }
  }
  return std::nullopt;
}

std::optional<LogRecord> ForwardReader::Next() {
  if (const auto record = NextInBuffer()) return record;
  for (size_t size = buffer_size_;; size = std::max(size, kLargeRead)) {
    buffer_ = ReadPart(path_, offset_, size);
    used_ = 0;
    if (const auto record = NextInBuffer()) return record;
    if (buffer_.size() < size) break;
    if (buffer_.starts_with('\0')) offset_ = std::max(offset_, DataStart(path_));
  }
  buffer_ = std::string();
  used_ = 0;
  return std::nullopt;
}

std::optional<LogRecord> ForwardReader::NextInBuffer() {
  RecordScanner scanner(absl::string_view(buffer_).substr(used_));
  const std::optional<LogRecord> record = scanner.Next();
  used_ += scanner.offset();
  offset_ += scanner.offset();
  return record;
}

LogPosition FindFirst(const std::string& path,
                      const std::function<bool(const LogRecord&)>& wanted) {
  LogPosition before;
  uint64_t limit = SizeOf(path);
  while (limit > before.offset + kLargeRead) {
    const uint64_t middle = before.offset + (limit - before.offset) / 2;
    ForwardReader probe(path, middle, kSmallRead);
    if (const auto record = probe.Next(); record && !wanted(*record)) {
      before = {.offset = probe.offset(), .sequence = record->next_sequence()};
    } else {
      limit = middle;
    }
  }
  ForwardReader reader(path, before.offset, kLargeRead);
  for (auto record = reader.Next(); record && !wanted(*record); record = reader.Next()) {
    before = {.offset = reader.offset(), .sequence = record->next_sequence()};
  }
  return before;
}

}  // namespace muster
