#include "ctl/view/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "absl/strings/ascii.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/base/unicode_controls.h"
#include "common/job/exit_codes.h"
#include "common/os/descriptors.h"
#include "common/os/fd.h"

namespace muster {
namespace {

// In characters as they are printed, not in bytes.
size_t Width(absl::string_view text) {
  return std::ranges::count_if(EscapeUnicodeControls(text),
                               [](char c) { return (c & 0xC0) != 0x80; });
}

std::string CutToWidth(std::string text, size_t width) {
  text = EscapeUnicodeControls(text);
  while (Width(text) > width) text.pop_back();
  return text.substr(0, ValidUtf8Length(text));
}

}  // namespace

bool IsCapableTerminal(int fd) {
  return isatty(fd) != 0 && absl::NullSafeStringView(std::getenv("TERM")) != "dumb";
}

Painter::Painter(int fd)
    : enabled_(IsCapableTerminal(fd) && absl::NullSafeStringView(std::getenv("NO_COLOR")).empty()) {
}

std::string Painter::operator()(Style style, absl::string_view text) const {
  if (!enabled_ || style == Style::kPlain) return std::string(text);
  return absl::StrCat("\033[", static_cast<int>(style), "m", text, "\033[0m");
}

void PrintVerbatim(absl::string_view text) {
  const absl::Status written = WritePatiently(STDOUT_FILENO, text);
  if (written.ok()) return;
  sigset_t held;
  sigpending(&held);
  // A command that blocks SIGPIPE has a thread that waits for it, and decides whether to go on.
  if (sigismember(&held, SIGPIPE) == 1) {
    kill(getpid(), SIGPIPE);
    return;
  }
  Say("ctl: standard output: ", written.message());
  _exit(kMusterExitCode);
}

void Print(absl::string_view text) { PrintVerbatim(EscapeUnicodeControls(text)); }

void PrintToStderr(absl::string_view text) {
  // In place of any progress line.
  const bool clears = IsCapableTerminal(STDERR_FILENO) && !text.empty();
  WriteAll(STDERR_FILENO, absl::StrCat(clears ? kClearLine : "", EscapeUnicodeControls(text)))
      .IgnoreError();
}

void PrintJson(const google::protobuf::Message& message) { Print(ToJson(message)); }

std::string LocalTime(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M:%S", FromProto(time), absl::LocalTimeZone());
}

void Warn(absl::string_view message) {
  Say(Painter(STDERR_FILENO)(Style::kYellow, "warning:"), " ", Printable(message));
}

Size TerminalSize(int fd) {
  winsize size{};
  const bool known = ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_row > 1 && size.ws_col > 1;
  return known ? Size{.rows = size.ws_row, .columns = size.ws_col} : Size();
}

ProgressLine::ProgressLine() : enabled_(IsCapableTerminal(STDERR_FILENO)) {}

void ProgressLine::Show(std::string text) {
  if (!enabled_ || text == shown_) return;
  shown_ = std::move(text);
  PrintToStderr(CutToWidth(shown_, TerminalSize(STDERR_FILENO).columns - 1) + "\r");
}

std::string ProgressBar(absl::string_view doing, uint64_t done_bytes, uint64_t total_bytes) {
  constexpr size_t kWidth = 30;
  const size_t filled = std::min(kWidth, kWidth * done_bytes / std::max<uint64_t>(total_bytes, 1));
  return absl::StrCat(doing, " [", std::string(filled, '#'), std::string(kWidth - filled, ' '),
                      "] ", FormatSize(done_bytes), " of ", FormatSize(total_bytes));
}

std::string Table::Format(const std::vector<Row>& rows) {
  const bool has_heading = widths_.empty();
  for (const Row& row : rows) {
    widths_.resize(std::max(widths_.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths_[i] = std::max(widths_[i], Width(row[i].text));
  }
  const Painter paint(STDOUT_FILENO);
  std::string table;
  for (const Row& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += paint(has_heading && &row == rows.data() ? Style::kBold : row[i].style, row[i].text);
      line.append(widths_[i] - Width(row[i].text) + 2, ' ');
    }
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

}  // namespace muster
