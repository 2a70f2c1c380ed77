#include "controller/logs/tail.h"

#include <deque>
#include <optional>
#include <queue>
#include <set>
#include <utility>

#include "common/base/status.h"

namespace muster {
namespace {

struct Walk {
  explicit Walk(BackwardReader opened) : reader(std::move(opened)) {}

  absl::Status Begin() {
    ASSIGN_OR_RETURN(record, reader.Previous());
    if (record) {
      start = {.offset = reader.offset() + record->encoded_size(),
               .sequence = record->next_sequence()};
    }
    return absl::OkStatus();
  }

  // Takes lines from the end of `record`. Returns whether to go on to the one before it.
  bool Take(const LogRecord& taken, uint64_t& lines_left) {
    absl::string_view data = taken.data;
    while (!data.empty()) {
      if (lines_left == 0 && unfinished.empty()) return false;
      if (unfinished.erase(taken.stream) == 0 && lines_left > 0) --lines_left;
      data = data.substr(0, data.substr(0, data.size() - 1).rfind('\n') + 1);
      if (data.empty() && taken.continues_line) unfinished.insert(taken.stream);
      start = {.offset = reader.offset(), .sequence = taken.sequence + data.size()};
    }
    return lines_left > 0 || !unfinished.empty();
  }

  BackwardReader reader;
  std::optional<LogRecord> record;
  LogPosition start;
  // Streams with a line that has been counted, and whose start is further back.
  std::set<v1::LogChunk::Stream> unfinished;
};

}  // namespace

absl::StatusOr<std::vector<LogPosition>> FindTail(const std::vector<std::string>& paths,
                                                  uint64_t lines) {
  std::deque<Walk> walks;
  std::priority_queue<std::pair<int64_t, size_t>> latest;
  const auto enqueue = [&](size_t index) {
    if (const auto& record = walks[index].record) latest.emplace(record->unix_nanos, index);
  };
  for (const std::string& path : paths) {
    ASSIGN_OR_RETURN(BackwardReader reader, BackwardReader::Open(path));
    RETURN_IF_ERROR(walks.emplace_back(std::move(reader)).Begin());
    enqueue(walks.size() - 1);
  }
  while (!latest.empty()) {
    const size_t index = latest.top().second;
    latest.pop();
    Walk& walk = walks[index];
    if (!walk.record || !walk.Take(*walk.record, lines)) continue;
    ASSIGN_OR_RETURN(walk.record, walk.reader.Previous());
    // From the very start, so that it shows if that is lost.
    if (!walk.record) walk.start = {};
    enqueue(index);
  }
  std::vector<LogPosition> starts;
  starts.reserve(walks.size());
  for (const Walk& walk : walks) starts.push_back(walk.start);
  return starts;
}

}  // namespace muster
