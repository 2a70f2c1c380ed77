#include "controller/blame/last_words.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/base/text.h"

namespace muster {
namespace {

constexpr size_t kShownLines = 15;
constexpr size_t kShownLineBytes = 300;
constexpr size_t kMostLinesBetweenLinks = 3;

// `  File "train.py", line 3, in step`. faulthandler leaves out the second comma.
std::optional<v1::Frame> ReadFrame(absl::string_view line) {
  if (!absl::ConsumePrefix(&line, "  File \"")) return std::nullopt;
  const std::pair<absl::string_view, absl::string_view> file =
      absl::StrSplit(line, absl::MaxSplits("\", line ", 1));
  const std::pair<absl::string_view, absl::string_view> rest =
      absl::StrSplit(file.second, absl::MaxSplits(" in ", 1));
  uint32_t number = 0;
  if (!absl::SimpleAtoi(absl::StripSuffix(rest.first, ","), &number)) return std::nullopt;
  v1::Frame frame;
  frame.set_file(std::string(file.first));
  frame.set_line(number);
  frame.set_function(std::string(rest.second));
  return frame;
}

// Reads the rank in "Traceback (most recent call last): (RANK 3)".
std::optional<uint32_t> RankOfHeading(absl::string_view line) {
  uint32_t rank = 0;
  if (!absl::ConsumePrefix(&line, "Traceback (most recent call last): (RANK ") ||
      !absl::SimpleAtoi(absl::StripSuffix(line, ")"), &rank)) {
    return std::nullopt;
  }
  return rank;
}

bool StartsTraceback(absl::string_view line) {
  // Paddle has a "C++ Traceback" within its messages.
  return (absl::EndsWith(line, "Traceback (most recent call last):") &&
          !absl::StartsWith(line, "C++") && !absl::StartsWith(line, " ")) ||
         RankOfHeading(line);
}

// PyTorch's C++ starts its lines as in "[W1012 09:30" or "[E Store.cpp", and a script as in
// "[Epoch".
bool IsNativeLog(absl::string_view line) {
  return line.size() > 2 && line[0] == '[' && absl::StrContains("WEFI", line[1]) &&
         (line[2] == ' ' || absl::ascii_isdigit(line[2]));
}

// Whether the line can follow a fatal exception, and so is no sign that the program went on.
bool IsAftermath(absl::string_view line) {
  constexpr std::array kStarts = {
      " ",          "\t",          "wandb:",        "swanlab:",     "terminate ",
      "Exception ", "CUDA kernel", "For debugging", "Compile with", "Search for `",
      "Last error"};
  // The last five mark a native backtrace, as a library prints one if it crashes while Python
  // exits.
  constexpr std::array kParts = {" NCCL INFO ", " NCCL WARN ", "Warning: ", "Assertion `", " [0x",
                                 ")[0x",        "frame #",     "########",  "========"};
  return IsNativeLog(line) ||
         std::ranges::any_of(kStarts, [&](auto* start) { return absl::StartsWith(line, start); }) ||
         std::ranges::any_of(kParts, [&](auto* part) { return absl::StrContains(line, part); });
}

// Whether the line was written by something else into the middle of a traceback.
bool Interrupts(absl::string_view line) {
  return absl::StrContains(line, " NCCL INFO ") || absl::StrContains(line, " NCCL WARN ") ||
         absl::StrContains(line, "] Assertion `") || absl::StartsWith(line, "[") ||
         absl::StartsWith(line, "...");
}

// A launcher or a wrapper that only reports the death of the process whose traceback came before.
bool OnlyReportsChild(const Traceback& traceback) {
  const std::string type = traceback.Type();
  return type == "ChildFailedError" || type == "ProcessExitedException";
}

// Python's own fatal errors end in an abort.
int SignalOfCrash(absl::string_view heading) {
  if (absl::EndsWith(heading, "Segmentation fault")) return SIGSEGV;
  if (absl::EndsWith(heading, "Bus error")) return SIGBUS;
  if (absl::EndsWith(heading, "Illegal instruction")) return SIGILL;
  return absl::EndsWith(heading, "point exception") ? SIGFPE : SIGABRT;
}

class Reader {
 public:
  void Add(absl::string_view line) {
    if (absl::StrContains(line, "Fatal Python error: ")) {
      state_ = State::kCrash;
      words_.crash.clear();
      words_.crash_signal = SignalOfCrash(line);
    } else if (state_ == State::kCrash &&
               (absl::StartsWith(line, " ") || absl::EndsWith(line, "(most recent call first):"))) {
      if (const auto frame = ReadFrame(line)) words_.crash.insert(words_.crash.begin(), *frame);
    } else {
      AddOutsideCrash(line);
      words_.lines.emplace_back(line);
    }
  }

  LastWords Finish() && {
    // One that was cut off before its exception says nothing.
    const auto is_cut = [](const Traceback& traceback) { return traceback.lines.empty(); };
    std::erase_if(words_.chain, is_cut);
    if (!words_.chain.empty() && OnlyReportsChild(words_.chain.back()) && !replaced_.empty() &&
        !is_cut(replaced_.back())) {
      std::erase_if(replaced_, is_cut);
      words_.chain = std::move(replaced_);
      words_.lines_since = 0;
    }
    return std::move(words_);
  }

 private:
  enum class State { kText, kFrames, kMessage, kIgnoredFrames, kCrash };

  void AddOutsideCrash(absl::string_view line) {
    const bool indented = absl::StartsWith(line, " ");
    if (StartsTraceback(line)) {
      Begin(line);
    } else if (state_ == State::kIgnoredFrames) {
      if (!indented) state_ = State::kText;
    } else if (state_ == State::kFrames && indented) {
      if (const auto frame = ReadFrame(line)) AddFrame(*frame);
    } else if (state_ == State::kFrames) {
      if (Interrupts(line)) return;
      words_.lines_since = 0;
      words_.chain.back().lines.emplace_back(line);
      state_ = State::kMessage;
    } else {
      AddText(line);
    }
  }

  // A syntax error has frames but no heading, and a long traceback may have lost its own.
  void AddText(absl::string_view line) {
    if (const auto frame = ReadFrame(line)) headless_.push_back(*frame);
    const bool after_frames = !headless_.empty() && !absl::StartsWith(line, " ");
    if (after_frames && (NamesException(line) || began_in_frames_)) {
      if (words_.lines_since > kMostLinesBetweenLinks) words_.chain.clear();
      words_.chain.push_back({.stack = std::move(headless_), .lines = {std::string(line)}});
      words_.lines_since = 0;
      state_ = State::kMessage;
    } else {
      if (state_ == State::kMessage) words_.chain.back().lines.emplace_back(line);
      if (!IsAftermath(line)) ++words_.lines_since;
    }
    if (after_frames) headless_.clear();
    began_in_frames_ = !headless_.empty() && (began_in_frames_ || words_.lines.size() <= 2);
  }

  void AddFrame(const v1::Frame& frame) {
    Stack& stack = words_.chain.back().stack;
    // Cython prints an exception that it ignores once before it says so.
    if (stack.empty() && frame.file().ends_with(".pyx") && !replaced_.empty()) {
      words_.chain = std::exchange(replaced_, {});
      state_ = State::kIgnoredFrames;
    } else {
      stack.push_back(frame);
    }
  }

  void Begin(absl::string_view line) {
    const absl::string_view before =
        words_.lines.empty() ? absl::string_view() : words_.lines.back();
    // As Python winds down after the real exception, others often follow.
    if (absl::StartsWith(before, "Exception ignored ") ||
        (absl::StartsWith(before, "Exception in thread ") && !words_.chain.empty())) {
      state_ = State::kIgnoredFrames;
      return;
    }
    const bool linked = absl::StartsWith(before, "During handling of the above exception") ||
                        absl::StartsWith(before, "The above exception was the direct cause");
    // A data loader passes on its worker's traceback, and a checkpoint those of other ranks.
    const std::optional<uint32_t> of_rank = RankOfHeading(line);
    const bool passed_on = absl::StartsWith(line, "Original ") || of_rank;
    replaced_.clear();
    if (!linked && !passed_on) replaced_.swap(words_.chain);
    if (linked && !words_.chain.empty() && !words_.chain.back().lines.empty()) {
      words_.chain.back().lines.pop_back();
    }
    words_.chain.push_back({.of_rank = of_rank});
    headless_.clear();
    words_.crash.clear();
    state_ = State::kFrames;
  }

  LastWords words_;
  // The chain that the latest traceback took the place of.
  std::vector<Traceback> replaced_;
  // The frames since the last line that was not indented, outside any traceback.
  Stack headless_;
  bool began_in_frames_ = false;
  State state_ = State::kText;
};

}  // namespace

std::string Traceback::Type() const {
  if (lines.empty()) return "";
  const std::string name = lines[0].substr(0, std::min<size_t>(lines[0].find_first_of(": "), 100));
  return Printable(name.substr(name.rfind('.') + 1));
}

std::string Traceback::Message() const {
  if (lines.empty()) return "";
  // NCCL's and Paddle's reasons come on later lines. After any other, those may be about anything.
  const bool goes_on = absl::StrContains(lines[0], "NCCL e") || lines[0].ends_with(':') ||
                       absl::StrContains(lines[0], "DistBackendError");
  return goes_on ? absl::StrJoin(lines, "\n") : lines[0];
}

bool NamesException(absl::string_view line) {
  const absl::string_view name = line.substr(0, line.find(':'));
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; };
  return name != "Error" && std::ranges::all_of(name, fits) &&
         (absl::EndsWith(name, "Error") || absl::EndsWith(name, "Exception"));
}

LastWords ReadLastWords(absl::string_view output) {
  Reader reader;
  for (const absl::string_view line : absl::StrSplit(output, '\n', absl::SkipWhitespace())) {
    reader.Add(absl::StripTrailingAsciiWhitespace(line));
  }
  return std::move(reader).Finish();
}

std::string ShowLastLines(const std::vector<std::string>& lines) {
  std::vector<std::string> shown;
  for (size_t i = lines.size() - std::min(lines.size(), kShownLines); i < lines.size(); ++i) {
    shown.push_back(Printable(lines[i].substr(0, kShownLineBytes)));
    if (lines[i].size() > kShownLineBytes) shown.back() += "...";
  }
  return absl::StrJoin(shown, "\n");
}

}  // namespace muster
