#include "agent/keeper/output/echo_filter.h"

#include <algorithm>
#include <utility>

namespace muster {
namespace {

// Both of these limit what is kept for a pipeline that never passes its input on.
constexpr size_t kMostBytes = size_t{8} << 20;
constexpr absl::Duration kLongestDelay = absl::Seconds(10);
// After lines that the pipeline has left out, the next one is looked for this far ahead. A short
// line is not, since it would match by chance.
constexpr size_t kSearchBytes = size_t{16} << 10;
constexpr size_t kShortestSearchedLine = 8;

absl::string_view FirstLine(absl::string_view data) {
  const size_t end = data.find_first_of("\r\n");
  return end == absl::string_view::npos ? data : data.substr(0, end + 1);
}

}  // namespace

void EchoFilter::Expect(const std::string& pipe, absl::string_view data, absl::Time now) {
  Expected& expected = expected_[pipe];
  if (expected.rest().size() > kMostBytes) expected.seen = expected.bytes.size();
  if (2 * expected.seen > expected.bytes.size()) {
    expected.bytes.erase(0, std::exchange(expected.seen, 0));
  }
  expected.bytes.append(data.data(), data.size());
  expected.last_use = now;
}

std::string EchoFilter::Remove(absl::string_view data, absl::Time now) {
  std::erase_if(expected_, [&](const auto& entry) {
    return entry.second.rest().empty() || now - entry.second.last_use > kLongestDelay;
  });
  std::string fresh;
  while (!data.empty()) {
    size_t echo = 0;
    for (auto& [pipe, expected] : expected_) {
      echo = expected.Take(data);
      if (echo == 0) continue;
      expected.last_use = now;
      break;
    }
    const absl::string_view line = FirstLine(data);
    if (echo == 0) fresh.append(line.data(), line.size());
    data.remove_prefix(echo == 0 ? line.size() : echo);
  }
  return fresh;
}

size_t EchoFilter::Expected::Take(absl::string_view data) {
  const absl::string_view ahead = rest();
  size_t same = std::ranges::mismatch(data, ahead).in1 - data.begin();
  if (same < data.size() && same < ahead.size()) {
    same = data.substr(0, same).find_last_of("\r\n") + 1;  // With no line end, this gives 0.
  }
  if (const absl::string_view line = FirstLine(data);
      same == 0 && line.size() >= kShortestSearchedLine) {
    const size_t later = ahead.substr(0, kSearchBytes).find(line);
    if (later == absl::string_view::npos || (later > 0 && ahead[later - 1] != '\n')) return 0;
    seen += later;
    same = line.size();
  }
  seen += same;
  return same;
}

}  // namespace muster
