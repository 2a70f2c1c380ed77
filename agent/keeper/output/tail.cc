#include "agent/keeper/output/tail.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace muster {
namespace {

constexpr char kTracebackHeading[] = "Traceback (most recent call last):";
constexpr size_t kRawBytes = size_t{64} << 10;
constexpr size_t kPieceBytes = size_t{8} << 10;
constexpr size_t kCondensedBytes = size_t{8} << 10;
constexpr size_t kLineBytes = 600;
constexpr absl::Duration kWindow = absl::Minutes(1);
constexpr absl::Duration kLongestHold = absl::Seconds(5);
// Past so many frames of a crash, only the user's own are kept.
constexpr size_t kMostCrashFrames = 40;

absl::string_view LastBytes(absl::string_view text, size_t count) {
  return text.substr(text.size() - std::min(count, text.size()));
}

// PyTorch starts each line of a traceback with "[rank3]: ".
absl::string_view Unlabelled(absl::string_view line) {
  const size_t end = line.find("]:");
  if (!absl::StartsWith(line, "[rank") || end > sizeof "[rank1234567") return line;
  line.remove_prefix(end + 2);
  return absl::StartsWith(line, " ") ? line.substr(1) : line;
}

bool IsBulk(absl::string_view line) {
  return absl::StartsWith(line, "frame #") || absl::StartsWith(line, "Extension modules: ") ||
         absl::StartsWith(line, "Exception raised from ") ||
         line.find_first_not_of(" \t^~") == absl::string_view::npos;
}

// Whether these last bytes stop within a line, or on one that more of a traceback must follow.
bool LeadsOn(absl::string_view errors) {
  if (!absl::EndsWith(errors, "\n")) return true;
  errors = absl::StripTrailingAsciiWhitespace(errors);
  const absl::string_view line = Unlabelled(errors.substr(errors.rfind('\n') + 1));
  return line.empty() || line.front() == ' ' || line.back() == ':';
}

// faulthandler lists every thread. Keeps the one that crashed, or else the last, which is the main.
void DropOtherThreads(std::vector<absl::string_view>& lines) {
  const auto is_heading = [](absl::string_view line) {
    return absl::EndsWith(line, "(most recent call first):");
  };
  const auto current = std::ranges::find_if(lines, [&](absl::string_view line) {
    return is_heading(line) && absl::StartsWith(line, "Current thread");
  });
  const auto last = std::ranges::find_if(lines.rbegin(), lines.rend(), is_heading);
  if (last == lines.rend()) return;
  const char* wanted = current != lines.end() ? current->data() : last->data();
  bool in_other = false;
  size_t frames = 0;
  std::erase_if(lines, [&](absl::string_view line) {
    if (is_heading(line)) {
      in_other = line.data() != wanted;
      frames = 1;
      return in_other;
    }
    if (!absl::StartsWith(line, "  ")) frames = 0;
    if (frames == 0) return false;
    return in_other || (++frames > kMostCrashFrames && absl::StrContains(line, "-packages/"));
  });
}

}  // namespace

void Tail::AddOutput(absl::string_view data, absl::Time now) {
  if (now < hold_until_ && held_.size() + data.size() < kPieceBytes) {
    absl::StrAppend(&held_, data);
    last_write_ = now;
    return;
  }
  ReleaseHeld(now);
  Append(data, now);
}

void Tail::AddErrors(absl::string_view data, absl::Time now) {
  if (now >= hold_until_) ReleaseHeld(now);
  Append(data, now);
  // A progress bar never ends its line, so the wait is bounded.
  if (held_.empty()) hold_until_ = now + kLongestHold;
  if (!LeadsOn(data)) ReleaseHeld(now);
}

void Tail::ReleaseHeld(absl::Time now) {
  hold_until_ = absl::InfinitePast();
  if (!held_.empty()) Append(std::exchange(held_, ""), std::min(now, last_write_));
}

void Tail::Append(absl::string_view data, absl::Time now) {
  data = LastBytes(data, kRawBytes);
  if (pieces_.empty() || pieces_.back().data.size() >= kPieceBytes ||
      now - pieces_.back().start > absl::Seconds(1)) {
    pieces_.push_back({.start = now});
  }
  pieces_.back().data.append(data.data(), data.size());
  size_ += data.size();
  last_write_ = now;
  while (size_ - pieces_.front().data.size() >= kRawBytes ||
         now - pieces_.front().start > kWindow) {
    size_ -= pieces_.front().data.size();
    pieces_.pop_front();
  }
}

std::string Tail::Text() const { return Condense(Raw()); }

bool Tail::HasTraceback() const { return absl::StrContains(Raw(), kTracebackHeading); }

absl::Duration Tail::QuietFor(absl::Time now) const {
  return pieces_.empty() ? absl::ZeroDuration() : now - last_write_;
}

std::string Tail::Raw() const {
  std::string raw;
  for (const Piece& piece : pieces_) raw += piece.data;
  return raw + held_;
}

bool HoldsWholeTraceback(absl::string_view output) {
  return absl::StrContains(output, kTracebackHeading) && !LeadsOn(output);
}

std::string Condense(absl::string_view output) {
  std::vector<absl::string_view> lines;
  for (absl::string_view line : absl::StrSplit(output, '\n')) {
    line = absl::StripTrailingAsciiWhitespace(line);
    line.remove_prefix(line.rfind('\r') + 1);
    line = Unlabelled(line);
    if (!IsBulk(line)) lines.push_back(line);
  }
  DropOtherThreads(lines);
  std::string text;
  for (const absl::string_view line : lines) {
    absl::StrAppend(&text, line.substr(0, kLineBytes), line.size() > kLineBytes ? "...\n" : "\n");
  }
  if (text.size() > kCondensedBytes) {
    text.erase(0, text.find('\n', text.size() - kCondensedBytes) + 1);
  }
  return text;
}

}  // namespace muster
