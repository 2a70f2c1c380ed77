#include "agent/link/spool_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "common/job/log_record.h"
#include "common/os/fd.h"
#include "common/os/files.h"

namespace muster {
namespace {

constexpr uint64_t kBatchBytes = 4 * kMaxRecordSize;

}  // namespace

absl::StatusOr<std::string> SpoolReader::Next() {
  while (true) {
    ASSIGN_OR_RETURN(std::string records, ReadSegment());
    if (!records.empty()) return records;
    ASSIGN_OR_RETURN(const std::vector<uint64_t> segments, ListSegments());
    const auto later = std::ranges::upper_bound(segments, segment_);
    if (later == segments.end()) return "";
    // The keeper may have added to this one between the read above and starting the later one.
    ASSIGN_OR_RETURN(records, ReadSegment());
    if (!records.empty()) return records;
    segment_ = *later;
    offset_ = 0;
  }
}

void SpoolReader::RemoveSegmentsBefore(uint64_t segment) const {
  for (const uint64_t number : ListSegments().value_or(std::vector<uint64_t>())) {
    if (number < segment) unlink(folder_.segment(number).c_str());
  }
}

void SpoolReader::RemoveSegmentsOlderThan(absl::Time time, bool complete) const {
  std::vector<uint64_t> segments = ListSegments().value_or(std::vector<uint64_t>());
  if (!complete && !segments.empty()) segments.pop_back();
  for (const uint64_t number : segments) {
    const std::string path = folder_.segment(number);
    struct stat info{};
    if (stat(path.c_str(), &info) == 0 && absl::TimeFromTimespec(info.st_mtim) < time) {
      unlink(path.c_str());
    }
  }
}

absl::StatusOr<std::vector<uint64_t>> SpoolReader::ListSegments() const {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolderIfThere(folder_.path()));
  std::vector<uint64_t> segments;
  for (const std::string& name : names) {
    absl::string_view digits = name;
    if (uint64_t number = 0; absl::ConsumePrefix(&digits, AttemptFolder::kSegmentPrefix) &&
                             absl::SimpleAtoi(digits, &number)) {
      segments.push_back(number);
    }
  }
  return segments;
}

absl::StatusOr<std::string> SpoolReader::ReadSegment() {
  const absl::StatusOr<Fd> file = Open(folder_.segment(segment_), O_RDONLY);
  if (absl::IsNotFound(file.status())) return "";
  RETURN_IF_ERROR(file.status());
  ASSIGN_OR_RETURN(const uint64_t size, FileSize(file->get()));
  if (size <= offset_) return "";
  ASSIGN_OR_RETURN(std::string bytes,
                   ReadAt(file->get(), offset_, std::min(size - offset_, kBatchBytes)));
  // Damage goes along, and the controller passes over it. Only a record's start must stay behind.
  RecordScanner scanner(bytes);
  while (scanner.Next()) {
  }
  bytes.resize(scanner.offset());
  offset_ += bytes.size();
  return bytes;
}

}  // namespace muster
