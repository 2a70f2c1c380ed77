#include "controller/blame/last_words.h"

#include <algorithm>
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

bool StartsTraceback(absl::string_view line) {
  // Paddle has a "C++ Traceback" within its messages.
  return absl::EndsWith(line, "Traceback (most recent call last):") &&
         !absl::StartsWith(line, "C++") && !absl::StartsWith(line, " ");
}

class Reader {
 public:
  void Add(absl::string_view line) {
    if (absl::StrContains(line, "Fatal Python error: ")) {
      state_ = State::kCrash;
      words_.crash.clear();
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
    std::erase_if(words_.chain, [](const Traceback& traceback) { return traceback.lines.empty(); });
    return std::move(words_);
  }

 private:
  enum class State { kText, kFrames, kMessage, kIgnoredFrames, kCrash };

  void AddOutsideCrash(absl::string_view line) {
    const bool indented = absl::StartsWith(line, " ");
    // The start of a long traceback may have been cut off.
    if (StartsTraceback(line) ||
        (words_.lines.size() <= 2 && words_.chain.empty() && ReadFrame(line))) {
      Begin(line);
    }
    if (StartsTraceback(line)) return;
    if (state_ == State::kIgnoredFrames) {
      if (!indented) state_ = State::kText;
    } else if (state_ == State::kFrames && indented) {
      if (const auto frame = ReadFrame(line)) AddFrame(*frame);
    } else if (state_ == State::kFrames || state_ == State::kMessage) {
      words_.lines_since = state_ == State::kFrames ? 0 : words_.lines_since + 1;
      words_.chain.back().lines.emplace_back(line);
      state_ = State::kMessage;
    } else {
      ++words_.lines_since;
    }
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
    // A data loader passes on its worker's traceback.
    const bool passed_on = absl::StartsWith(line, "Original ");
    replaced_.clear();
    if (!linked && !passed_on) replaced_.swap(words_.chain);
    if (linked && !words_.chain.empty() && !words_.chain.back().lines.empty()) {
      words_.chain.back().lines.pop_back();
    }
    words_.chain.emplace_back();
    words_.crash.clear();
    state_ = State::kFrames;
  }

  LastWords words_;
  // The chain that the latest traceback took the place of.
  std::vector<Traceback> replaced_;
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
  const bool goes_on = absl::StrContains(lines[0], "NCCL") || lines[0].ends_with(':');
  return goes_on ? absl::StrJoin(lines, "\n") : lines[0];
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
