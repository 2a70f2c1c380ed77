#include "controller/blame/verdict.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/exit_codes.h"
#include "controller/blame/last_words.h"
#include "controller/blame/suspects.h"

namespace muster {
namespace {

using Cause = v1::Cause;

// Hosts' clocks may differ by this much, so a smaller lead proves nothing.
constexpr absl::Duration kClockDoubt = absl::Milliseconds(500);
// A large process that is killed closes its sockets some time before it is gone.
constexpr absl::Duration kDyingTime = absl::Seconds(2);
// Peers of a dead GPU wait ten minutes before NCCL gives up.
constexpr absl::Duration kHardwareReach = absl::Minutes(15);
constexpr absl::Duration kKernelFaultReach = absl::Minutes(1);

struct Evidence {
  // In order of time.
  std::vector<Finding> failed;
  // Of ranks that Muster stopped, the tracebacks that they had already written.
  std::vector<Finding> stopped;
  std::vector<v1::RankView> views;
  // Those that Muster stopped, and that had said nothing of a peer.
  std::vector<uint32_t> silent;
  size_t rank_count = 0;
};

Evidence Gather(const v1::JobRecord& job) {
  Evidence evidence;
  const std::string& workdir = job.spec().workdir();
  for (const v1::AssignmentRecord& assignment : job.attempts().rbegin()->assignments()) {
    evidence.rank_count += assignment.host().rank_count();
    for (const v1::RankReport& rank : assignment.report().ranks()) {
      if (HasFailed(rank)) {
        evidence.failed.push_back(Diagnose(rank, workdir));
        continue;
      }
      if (rank.has_exit() && rank.exit().stop_reason() == v1::RankExit::NONE) continue;
      evidence.views.emplace_back(rank.before_stop()).set_rank(rank.rank());
      const std::optional<Finding> said = DiagnoseLiving(evidence.views.back(), workdir);
      if (said) evidence.stopped.push_back(*said);
      if (!said || said->role == Role::kCause) evidence.silent.push_back(rank.rank());
    }
  }
  std::ranges::stable_sort(evidence.failed, {}, &Finding::time);
  return evidence;
}

// Among ranks that failed by themselves.
std::optional<Finding> ChooseCulprit(const std::vector<Finding>& failed) {
  const auto first = std::ranges::find(failed, Role::kCause, &Finding::role);
  if (first == failed.end()) return std::nullopt;
  const auto outside = std::find_if(first, failed.end(), [&](const Finding& finding) {
    return (finding.from_outside || finding.kind == Cause::HARDWARE) &&
           finding.time < first->time + kDyingTime;
  });
  if (outside != failed.end()) return *outside;
  Finding culprit = *first;
  const auto rival = std::find_if(first, failed.end(), [&](const Finding& finding) {
    return finding.role == Role::kCause && finding.fingerprint != culprit.fingerprint &&
           finding.time < culprit.time + kClockDoubt;
  });
  if (rival != failed.end() && culprit.doubt.empty()) {
    culprit.doubt =
        absl::StrCat("Rank ", rival->rank, " ", rival->what, " at about the same time.");
  } else if (failed.front().time + 2 * kDyingTime < culprit.time && culprit.doubt.empty()) {
    culprit.doubt = absl::StrCat("Rank ", failed.front().rank, " had complained of a peer ",
                                 ShortDuration(culprit.time - failed.front().time), " before.");
  }
  return culprit;
}

// When every rank that failed only complained of a peer.
Finding ChooseSuspect(const v1::JobRecord& job, const Evidence& evidence) {
  const Finding& first = evidence.failed.front();
  if (auto absentee = FindAbsentee(job, evidence.views)) return *std::move(absentee);
  const auto either = std::ranges::find(evidence.failed, Role::kEither, &Finding::role);
  // Complaints spread from rank to rank, so silence means something only once most have complained.
  if (either == evidence.failed.end() && !evidence.silent.empty() &&
      (evidence.silent.size() == 1 || 4 * evidence.silent.size() <= evidence.rank_count)) {
    return {.rank = evidence.silent.front(),
            .kind = first.kind == Cause::HANG ? Cause::HANG : Cause::NETWORK,
            .what = "went silent",
            .excerpt = absl::StrCat("rank ", first.rank, " ", first.what, ":\n", first.excerpt),
            .advice = first.advice,
            .doubt = absl::StrCat(
                "The others complained of a peer, and ",
                evidence.silent.size() == 1 ? "it alone" : "only " + ListRanks(evidence.silent),
                " did not.")};
  }
  Finding suspect = either == evidence.failed.end() ? first : *either;
  suspect.doubt = "It may be only a victim, but no rank showed a failure of its own.";
  return suspect;
}

// The driver knows better than a rank's output, unless that shows a failure that is plainly
// another.
void ConsultDriver(const v1::AttemptRecord& attempt, absl::Time first_failure, Finding& finding) {
  const bool unrelated = finding.doubt.empty() && finding.kind != Cause::GPU_ERROR &&
                         finding.kind != Cause::HARDWARE && finding.kind != Cause::CRASHED;
  const absl::Time to = first_failure + kDyingTime;
  std::optional<Finding> fault =
      FindGpuFault(attempt, Cause::HARDWARE,
                   first_failure - (unrelated ? kKernelFaultReach : kHardwareReach), to);
  if (!fault) {
    fault = FindGpuFault(attempt, Cause::GPU_ERROR, first_failure - kKernelFaultReach, to);
  }
  if (!fault) return;
  const bool overrules = fault->kind == Cause::HARDWARE || finding.role != Role::kCause;
  if (fault->rank == finding.rank && !finding.excerpt.empty()) {
    fault->excerpt = absl::StrCat(finding.excerpt, "\n", fault->excerpt);
    finding.excerpt = fault->excerpt;
  }
  if (overrules) finding = *std::move(fault);
}

void FoldOthers(const Evidence& evidence, const Finding& culprit, Cause& cause) {
  std::set<uint32_t> alike;
  std::set<uint32_t> victims;
  for (const auto* findings : {&evidence.failed, &evidence.stopped}) {
    for (const Finding& other : *findings) {
      if (other.rank == culprit.rank) continue;
      if (other.role != Role::kCause) {
        victims.insert(other.rank);
      } else if (other.fingerprint == culprit.fingerprint) {
        alike.insert(other.rank);
      }
    }
  }
  cause.mutable_alike_ranks()->Assign(alike.begin(), alike.end());
  cause.mutable_victim_ranks()->Assign(victims.begin(), victims.end());
  if (!alike.empty() && alike.size() + 1 == evidence.rank_count) {
    absl::string_view what = culprit.what;
    const char* verb = absl::ConsumePrefix(&what, "was ") ? "were " : "";
    cause.set_message(absl::StrCat("all ", evidence.rank_count, " ranks ", verb, what));
  }
}

}  // namespace

Verdict JudgeRanks(const v1::JobRecord& job) {
  const v1::AttemptRecord& attempt = *job.attempts().rbegin();
  const bool any_failed =
      std::ranges::any_of(attempt.assignments(), [](const v1::AssignmentRecord& assignment) {
        return std::ranges::any_of(assignment.report().ranks(), HasFailed);
      });
  if (!any_failed) return {};
  const Evidence evidence = Gather(job);
  std::optional<Finding> culprit = ChooseCulprit(evidence.failed);
  if (!culprit) culprit = ChooseSuspect(job, evidence);
  ConsultDriver(attempt, evidence.failed.front().time, *culprit);
  // One that did not fail has no status of its own to give.
  const auto own = std::ranges::find(evidence.failed, culprit->rank, &Finding::rank);
  culprit->exit_code = (own == evidence.failed.end() ? evidence.failed.front() : *own).exit_code;
  Verdict verdict = Accuse(attempt, *culprit);
  FoldOthers(evidence, *culprit, verdict.cause);
  return verdict;
}

Verdict JudgeScripts(const v1::JobRecord& job) {
  std::optional<Finding> first;
  std::string host;
  for (const v1::AssignmentRecord& assignment : job.attempts().rbegin()->assignments()) {
    if (!IsFailure(assignment.report().script().exit())) continue;
    v1::RankReport as_rank;
    *as_rank.mutable_exit() = assignment.report().script().exit();
    Finding finding = Diagnose(as_rank, job.spec().workdir());
    if (first && first->time <= finding.time) continue;
    first = std::move(finding);
    host = assignment.host().name();
  }
  if (!first) return {};
  Verdict verdict =
      PlainVerdict(first->kind, absl::StrCat("the script on ", host, " ", first->what), host);
  verdict.exit_code = first->exit_code;
  verdict.fingerprint = first->fingerprint;
  verdict.cause.set_last_output(first->excerpt);
  verdict.cause.set_advice(first->advice);
  verdict.cause.set_suspect(!first->doubt.empty());
  verdict.cause.set_doubt(first->doubt);
  return verdict;
}

Verdict JudgeFault(const v1::Fault& fault, const std::string& host) {
  Cause::Kind kind = Cause::HOST_FAULT;
  if (fault.kind() == v1::Fault::PREPARE) kind = Cause::PREPARE_FAILED;
  if (fault.kind() == v1::Fault::UNHEALTHY) kind = Cause::UNHEALTHY;
  if (fault.kind() == v1::Fault::SCRIPT) kind = Cause::EXITED;
  Verdict verdict = PlainVerdict(kind, absl::StrCat("on ", host, ", ", fault.message()), host);
  verdict.cause.set_last_output(ShowLastLines(ReadLastWords(fault.last_output()).lines));
  if (kind == Cause::EXITED) verdict.exit_code = 1;
  if (kind != Cause::PREPARE_FAILED) return verdict;
  verdict.cause.set_advice(AdviceOnPreparation(fault.message() + verdict.cause.last_output()));
  // Which host is the first to fail in the job's own preparation is chance.
  verdict.fingerprint = fault.message();
  return verdict;
}

Verdict PlainVerdict(Cause::Kind kind, const std::string& message, const std::string& host) {
  Verdict verdict{.exit_code = kMusterExitCode, .fingerprint = message};
  if (kind == Cause::TIMED_OUT || kind == Cause::HANG) verdict.exit_code = kTimeoutExitCode;
  if (kind == Cause::CANCELLED) verdict.exit_code = kCancelExitCode;
  verdict.cause.set_kind(kind);
  verdict.cause.set_host(host);
  verdict.cause.set_message(Printable(message));
  if (kind == Cause::HOST_LOST) {
    verdict.cause.set_advice("Check that host's power and network, and its muster-agent.");
  }
  return verdict;
}

}  // namespace muster
