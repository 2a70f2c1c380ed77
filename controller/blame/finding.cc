#include "controller/blame/finding.h"

#include <algorithm>
#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "common/base/times.h"
#include "common/job/exit_codes.h"
#include "common/os/signals.h"
#include "controller/blame/last_words.h"

namespace muster {
namespace {

using Cause = v1::Cause;

// Output from longer before a rank's end is no evidence of why it ended.
constexpr absl::Duration kFresh = absl::Minutes(1);
// With more lines after it than a message has, the program went on after the traceback.
constexpr size_t kMostLinesAfterException = 12;
constexpr size_t kMostLinesOfLongMessage = 80;
constexpr size_t kShownMessageLines = 3;
// Without a traceback, an error's line counts this far from the end, and any line among the last
// few.
constexpr size_t kErrorLineReach = 15;
constexpr size_t kLastLines = 2;

// Sizes, addresses and ranks differ between failures that are the same.
std::string WithoutNumbers(absl::string_view text) {
  std::string rest(text.substr(0, 200));
  std::erase_if(rest, absl::ascii_isdigit);
  return rest;
}

bool IsCrash(int signal) {
  return signal == SIGSEGV || signal == SIGABRT || signal == SIGBUS || signal == SIGILL ||
         signal == SIGFPE;
}

bool LooksLikeError(const std::string& line) {
  return absl::StrContains(line, "Error:") || absl::StrContains(line, "what():") ||
         line.starts_with("[E") || line.starts_with("[F") || line.starts_with("ERROR");
}

void Apply(const Signature& signature, Finding& finding) {
  finding.role = signature.role;
  finding.kind = signature.kind;
  finding.what = signature.what;
  finding.advice = signature.advice;
  finding.doubt = signature.doubt;
}

const Signature* SignatureOf(const Traceback& traceback) {
  const std::string message = traceback.Message();
  const Signature* signature = FindSignature(message);
  // Python's own socket errors come from a download or the like, not from a collective.
  const bool own_socket =
      absl::StrContains(message, "[Errno ") || absl::StrContains(message, "ConnectionResetError");
  return signature != nullptr && signature->role != Role::kCause && own_socket ? nullptr
                                                                               : signature;
}

// The last exception that is not just a complaint about a peer, as cleaning up may raise one.
const Traceback& RootOf(const std::vector<Traceback>& chain) {
  const auto root =
      std::ranges::find_if(chain.rbegin(), chain.rend(), [](const Traceback& traceback) {
        const Signature* signature = SignatureOf(traceback);
        return signature == nullptr || signature->role == Role::kCause;
      });
  if (root == chain.rend()) return chain.back();
  // An exception raised in handling a peer's loss is a symptom too.
  const Signature* first = SignatureOf(chain.front());
  return first != nullptr && SignatureOf(*root) == nullptr ? chain.front() : *root;
}

bool EndsInException(const LastWords& words) {
  if (words.chain.empty()) return false;
  const Traceback& last = words.chain.back();
  const bool is_long = last.Message().size() > last.lines[0].size();
  return words.lines_since <= (is_long ? kMostLinesOfLongMessage : kMostLinesAfterException);
}

void ExplainException(const LastWords& words, absl::string_view workdir, Finding& finding) {
  const Traceback& root = RootOf(words.chain);
  std::vector<std::string> shown = DescribeGist(root.stack, workdir);
  finding.fingerprint = absl::StrCat(absl::StrJoin(shown, " "), WithoutNumbers(root.lines[0]));
  shown.push_back(root.lines[0]);
  const Signature* signature = SignatureOf(root);
  if (root.Message().size() > root.lines[0].size()) {
    for (size_t i = 1, added = 1; i < root.lines.size() && added < kShownMessageLines; ++i) {
      if (signature != nullptr && FindSignature(root.lines[i]) != signature) continue;
      shown.push_back(root.lines[i]);
      ++added;
    }
  }
  finding.excerpt = ShowLastLines(shown);
  finding.kind = Cause::EXCEPTION;
  finding.what = "raised " + root.Type();
  finding.advice = "Fix what the traceback shows.";
  if (root.Type() == "MemoryError") {
    finding.kind = Cause::OUT_OF_MEMORY;
    finding.what = "ran out of host memory";
    finding.advice = kHostMemoryAdvice;
  }
  if (signature != nullptr) Apply(*signature, finding);
}

void ExplainLastLines(const std::vector<std::string>& lines, Finding& finding) {
  const auto back = [&](size_t count) { return lines.end() - std::min(count, lines.size()); };
  const auto first =
      std::min(std::find_if(back(kErrorLineReach), lines.end(), LooksLikeError), back(kLastLines));
  const Signature* signature = FindSignature(absl::StrJoin(first, lines.end(), "\n"));
  if (signature == nullptr) return;
  Apply(*signature, finding);
  const auto last_error = std::ranges::find_if(lines.rbegin(), lines.rend(), LooksLikeError);
  const bool went_on =
      std::cmp_greater(last_error - lines.rbegin(), 2 * kShownMessageLines) &&
      FindSignature(absl::StrJoin(back(kLastLines), lines.end(), "\n")) != signature;
  if (went_on && finding.role == Role::kCause) finding.doubt = "It wrote more after that message.";
}

void ExplainCrash(const LastWords& words, int signal, absl::string_view workdir, Finding& finding) {
  finding.kind = Cause::CRASHED;
  finding.what = "crashed with " + SignalName(signal);
  finding.advice = signal == SIGBUS
                       ? "Look for a full /dev/shm, or a mapped file that was cut short."
                       : "Look at the native code that ran there, and at its versions.";
  // An abort follows its reason; other crashes come with no warning.
  if (signal == SIGABRT) ExplainLastLines(words.lines, finding);
  if (words.crash.empty()) return;
  std::vector<std::string> shown = DescribeGist(words.crash, workdir);
  finding.fingerprint = absl::StrCat(signal, absl::StrJoin(shown, " "));
  if (signal == SIGABRT && !words.lines.empty()) {
    const auto error =
        std::ranges::find_if(words.lines.rbegin(), words.lines.rend(), LooksLikeError);
    shown.push_back(error == words.lines.rend() ? words.lines.back() : *error);
  }
  finding.excerpt = ShowLastLines(shown);
}

void ExplainOomKill(const v1::OomKill& kill, Finding& finding) {
  finding.role = Role::kCause;
  finding.kind = Cause::OUT_OF_MEMORY;
  finding.what = "ran out of host memory";
  finding.excerpt = ShowLastLines({kill.evidence()});
  finding.advice = kHostMemoryAdvice;
  finding.doubt = kill.certain() ? ""
                                 : "The kernel killed a process for want of memory just then, "
                                   "but Muster cannot tell that it was one of this rank's.";
  finding.fingerprint = finding.what;
  finding.from_outside = true;
}

void ExplainOutput(const v1::RankExit& exit, LastWords words, absl::string_view workdir,
                   Finding& finding) {
  const bool fresh = FromProto(exit.quiet_for()) <= kFresh;
  const LastWords recorded = ReadLastWords(exit.recorded_error());
  if (!fresh) words = {};
  // Python often crashes as it winds down after an exception, with no frame left to show.
  const bool crashed_at_work = !std::ranges::all_of(words.crash, IsLibrary);
  const int signal = exit.signal() != 0 ? exit.signal() : exit.code() - 128;
  if (!recorded.chain.empty() || (EndsInException(words) && !crashed_at_work)) {
    ExplainException(recorded.chain.empty() ? words : recorded, workdir, finding);
    if (fresh) finding.time -= FromProto(exit.quiet_for());
  } else if (IsCrash(signal) && (exit.signal() != 0 || !words.crash.empty())) {
    ExplainCrash(words, signal, workdir, finding);
  } else {
    finding.advice = exit.code() == kNotFoundExitCode
                         ? "A command was not found; check its name, and the job's PATH."
                         : "It left no traceback; its full output may say more.";
    ExplainLastLines(words.lines, finding);
  }
}

}  // namespace

bool IsFailure(const v1::RankExit& exit) {
  return (exit.code() != 0 || exit.signal() != 0) &&
         (exit.stop_reason() == v1::RankExit::NONE ||
          exit.stop_reason() == v1::RankExit::USER_SIGNAL);
}

Finding Diagnose(const v1::RankReport& rank, absl::string_view workdir) {
  const v1::RankExit& exit = rank.exit();
  LastWords words = ReadLastWords(exit.last_output());
  const std::vector<std::string>& lines = words.lines;
  Finding finding{.rank = rank.rank(),
                  .what = DescribeExit(exit.code(), exit.signal()),
                  .excerpt = ShowLastLines(lines),
                  .time = FromProto(exit.time()),
                  .exit_code = ShellStatus(exit.code(), exit.signal())};
  finding.fingerprint = finding.what + (lines.empty() ? "" : WithoutNumbers(lines.back()));
  if (exit.signal() != 0 && (!IsCrash(exit.signal()) || exit.stop_reason() != v1::RankExit::NONE)) {
    const bool by_user = exit.stop_reason() == v1::RankExit::USER_SIGNAL;
    finding.kind = Cause::KILLED;
    finding.from_outside = exit.signal() != SIGPIPE;
    finding.fingerprint = absl::StrCat(finding.what, rank.rank());
    if (finding.from_outside) {
      finding.what += by_user ? ", sent with ctl signal" : ", not by Muster";
    }
    if (exit.signal() == SIGKILL && !by_user) {
      finding.advice = "Muster saw no OOM kill; ask who or what else on that host kills processes.";
    }
    if (exit.signal() == SIGTERM && !by_user) finding.advice = "Find out what sent it.";
  } else {
    ExplainOutput(exit, std::move(words), workdir, finding);
  }
  // A shell passes on its command's death, and a data loader its worker's.
  const bool met_sigkill = finding.exit_code == ShellStatus(0, SIGKILL) ||
                           (finding.kind == Cause::OUT_OF_MEMORY && !finding.doubt.empty());
  if (exit.has_oom_kill() && met_sigkill && exit.stop_reason() == v1::RankExit::NONE) {
    ExplainOomKill(exit.oom_kill(), finding);
  }
  return finding;
}

std::optional<Finding> DiagnoseLiving(const v1::RankView& view, absl::string_view workdir) {
  const LastWords words = ReadLastWords(view.last_output());
  if (!EndsInException(words)) return std::nullopt;
  Finding finding{.rank = view.rank()};
  ExplainException(words, workdir, finding);
  return finding;
}

}  // namespace muster
