#include "common/stream/line_buffer.h"

namespace muster {
namespace {

constexpr size_t kLongestHeldLine = size_t{64} << 10;

}  // namespace

std::string LineBuffer::Add(absl::string_view data) {
  held_.append(data.data(), data.size());
  const size_t whole = held_.find_last_of("\r\n") + 1;
  return Release(held_.size() - whole > kLongestHeldLine ? held_.size() : whole);
}

std::string LineBuffer::Finish() {
  std::string rest = Release(held_.size());
  if (!label_.empty() && !std::exchange(at_line_start_, true)) rest += '\n';
  return rest;
}

std::string LineBuffer::Release(size_t size) {
  std::string text;
  for (absl::string_view rest(held_.data(), size); !rest.empty();) {
    const size_t newline = rest.find('\n');
    const size_t length = newline == absl::string_view::npos ? rest.size() : newline + 1;
    if (at_line_start_) text += label_;
    text.append(rest.data(), length);
    at_line_start_ = newline != absl::string_view::npos;
    rest.remove_prefix(length);
  }
  held_.erase(0, size);
  return text;
}

}  // namespace muster
