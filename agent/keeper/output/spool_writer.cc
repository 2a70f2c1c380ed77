#include "agent/keeper/output/spool_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/os/files.h"

namespace muster {
namespace {

constexpr size_t kBlockBytes = size_t{128} << 10;
constexpr size_t kFullBlocks = 16;
// The room above full takes what is in the pipes when ranks exit, which cannot wait.
constexpr size_t kMostBlocks = 128;
constexpr uint64_t kLargestSegment = uint64_t{16} << 20;

}  // namespace

SpoolWriter::SpoolWriter(AttemptFolder folder, uint64_t limit_bytes, Handlers handlers)
    : folder_(std::move(folder)),
      segment_bytes_(std::clamp<uint64_t>(limit_bytes / 4, 2 * kBlockBytes, kLargestSegment)),
      most_segments_(std::max<uint64_t>(limit_bytes / segment_bytes_, 2)),
      handlers_(std::move(handlers)),
      thread_([this] { Run(); }) {}

SpoolWriter::~SpoolWriter() {
  Finish("");
  thread_.join();
}

void SpoolWriter::Add(const LogRecord& record) {
  const absl::MutexLock lock(&mutex_);
  if (blocks_.empty() || blocks_.back().size() >= kBlockBytes) {
    // Once it is behind, blocks fill.
    const bool behind = !blocks_.empty();
    blocks_.emplace_back().reserve(behind ? kBlockBytes + kMaxRecordSize : 0);
  }
  AppendRecord(record, blocks_.back());
  if (blocks_.size() > kMostBlocks) blocks_.pop_front();
  changed_.Signal();
}

bool SpoolWriter::full() const {
  const absl::MutexLock lock(&mutex_);
  return blocks_.size() >= kFullBlocks;
}

void SpoolWriter::Finish(std::string report) {
  const absl::MutexLock lock(&mutex_);
  if (!report_) report_ = std::move(report);
  changed_.Signal();
}

void SpoolWriter::Run() {
  std::string report;
  while (true) {
    std::string block;
    {
      const absl::MutexLock lock(&mutex_);
      while (blocks_.empty() && !report_) changed_.Wait(&mutex_);
      if (blocks_.empty()) {
        report = report_.value_or("");
        break;
      }
      block = std::move(blocks_.front());
      blocks_.pop_front();
    }
    WriteBlock(block);
    handlers_.on_progress();
  }
  handlers_.on_finished(ReplaceFile(folder_.final_report(), report, Sync::kNo).ok());
}

void SpoolWriter::WriteBlock(const std::string& block) {
  const auto next_segment = [this] {
    segment_.Close();
    segment_size_ = 0;
    ++segment_number_;
  };
  if (segment_size_ + block.size() > segment_bytes_) next_segment();
  while (segment_number_ - oldest_segment_ >= most_segments_) RemoveOldestSegment();
  // On a full disk, make room at the spool's own expense.
  const uint64_t newest = segment_number_;
  while (!TryWrite(block)) {
    if (segment_size_ > 0) next_segment();
    if (oldest_segment_ > newest || oldest_segment_ == segment_number_) return;
    RemoveOldestSegment();
  }
}

bool SpoolWriter::TryWrite(const std::string& block) {
  if (!segment_.valid()) {
    segment_ = Open(folder_.segment(segment_number_), O_WRONLY | O_CREAT | O_APPEND).value_or(Fd());
  }
  if (WriteAll(segment_.get(), block).ok()) {
    segment_size_ += block.size();
    return true;
  }
  // Part of the block may have gone in, and been shipped. What follows must come after it.
  segment_size_ = FileSize(segment_.get()).value_or(0);
  return false;
}

void SpoolWriter::RemoveOldestSegment() {
  unlink(folder_.segment(oldest_segment_++).c_str());  // The agent may have been first.
}

}  // namespace muster
