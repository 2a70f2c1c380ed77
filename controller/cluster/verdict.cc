#include "controller/cluster/verdict.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "common/signals.h"
#include "common/text.h"
#include "common/times.h"

namespace muster {
namespace {

constexpr size_t kShownLines = 15;
constexpr size_t kShownLineBytes = 400;
// Hosts' clocks may differ by this much, so a smaller lead proves nothing.
constexpr absl::Duration kClockDoubt = absl::Milliseconds(500);

// What a rank prints when a peer has gone, in lower case.
constexpr std::array kSymptoms = {
    "closed by peer",   "reset by peer",    "collective operation timeout",
    "ncclremoteerror",  "recvvalue failed", "remote process exited",
    "sendbytes failed", "got 0 bytes",      "client socket has timed out",
};

// As a terminal would have shown them: of a progress bar, only its last state.
std::string LastLines(absl::string_view output) {
  std::vector<std::string> lines;
  for (absl::string_view line : absl::StrSplit(output, '\n', absl::SkipWhitespace())) {
    line = absl::StripTrailingAsciiWhitespace(line);
    line.remove_prefix(line.rfind('\r') + 1);
    lines.push_back(Printable(line.substr(0, kShownLineBytes)));
    if (line.size() > kShownLineBytes) lines.back() += "...";
  }
  const size_t first = lines.size() - std::min(lines.size(), kShownLines);
  return absl::StrJoin(lines.data() + first, lines.data() + lines.size(), "\n");
}

bool LooksLikeSymptom(absl::string_view output) {
  const std::string lower = absl::AsciiStrToLower(output);
  return std::ranges::any_of(
      kSymptoms, [&](const char* symptom) { return absl::StrContains(lower, symptom); });
}

}  // namespace

bool Verdict::Outweighs(const Verdict& earlier) const {
  if (earlier.weight <= Weight::kSymptom && weight > earlier.weight) {
    // What Muster itself decided to do explains no failure that came before.
    return earlier.weight == Weight::kNone ||
           (cause.kind() != v1::Cause::CANCELLED && cause.kind() != v1::Cause::TIMED_OUT);
  }
  if (weight == Weight::kFinal || earlier.weight == Weight::kFinal) return false;
  if (weight != earlier.weight) return weight > earlier.weight && time < earlier.time + kClockDoubt;
  // News comes out of order when hosts have been out of touch.
  return time + kClockDoubt < earlier.time;
}

bool HasFailed(const v1::RankReport& rank) {
  const v1::RankExit& exit = rank.exit();
  return (exit.code() != 0 || exit.signal() != 0) &&
         (exit.push() == v1::RankExit::NONE || exit.push() == v1::RankExit::USER_SIGNAL);
}

Verdict JudgeRank(const v1::RankReport& rank, const std::string& host) {
  const v1::RankExit& exit = rank.exit();
  Verdict verdict{.exit_code = ShellStatus(exit.code(), exit.signal()),
                  .weight = Verdict::Weight::kRankFailure,
                  .time = FromProto(exit.time())};
  std::string message = absl::StrCat("rank ", rank.rank(), " on ", host, " ",
                                     DescribeExit(exit.code(), exit.signal()));
  if (exit.push() == v1::RankExit::USER_SIGNAL) {
    message += ", sent with ctl signal";
  } else if (exit.signal() == SIGKILL) {
    message += ", not by Muster";
    verdict.weight = Verdict::Weight::kRankKilled;
  } else if (LooksLikeSymptom(exit.last_output())) {
    message += " after losing touch with a peer, so the cause may lie elsewhere";
    verdict.weight = Verdict::Weight::kSymptom;
  }
  verdict.cause.set_kind(exit.signal() == 0 ? v1::Cause::EXITED : v1::Cause::KILLED);
  verdict.cause.set_rank(rank.rank());
  verdict.cause.set_host(host);
  verdict.cause.set_message(message);
  verdict.cause.set_last_output(LastLines(exit.last_output()));
  return verdict;
}

Verdict JudgeFault(const v1::Fault& fault, const std::string& host) {
  Verdict verdict = FinalVerdict(
      fault.kind() == v1::Fault::PREPARE ? v1::Cause::PREPARE_FAILED : v1::Cause::HOST_FAULT,
      absl::StrCat("on ", host, ", ", fault.message()), host);
  verdict.cause.set_last_output(LastLines(fault.last_output()));
  return verdict;
}

Verdict FinalVerdict(v1::Cause::Kind kind, const std::string& message, const std::string& host) {
  Verdict verdict{.exit_code = kHostExitCode, .weight = Verdict::Weight::kFinal};
  if (kind == v1::Cause::TIMED_OUT) verdict.exit_code = kTimeoutExitCode;
  if (kind == v1::Cause::CANCELLED) verdict.exit_code = kCancelExitCode;
  verdict.cause.set_kind(kind);
  verdict.cause.set_host(host);
  verdict.cause.set_message(Printable(message));
  return verdict;
}

}  // namespace muster
