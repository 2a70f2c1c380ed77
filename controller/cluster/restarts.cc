#include "controller/cluster/restarts.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/exit_codes.h"
#include "controller/cluster/job_status.h"

namespace muster {
namespace {

constexpr absl::Duration kEarly = absl::Minutes(10);
constexpr absl::Duration kRestoresCount = absl::Hours(1);
constexpr int kMostRepeats = 3;

// A hang's silence is no running.
absl::Duration UsefulTime(const v1::JobRecord& job, const v1::AttemptRecord& attempt) {
  const absl::Duration ran = RunningTime(attempt, FromProto(attempt.end_time()));
  return attempt.cause_is_final() && attempt.exit_code() == kTimeoutExitCode
             ? ran - FromProto(job.spec().hang_timeout())
             : ran;
}

// No rank has started, the host is now drained, and another may do.
bool IsFree(const v1::JobRecord& job, const v1::AttemptRecord& attempt) {
  return attempt.cause().kind() == v1::Cause::UNHEALTHY && job.spec().hosts().empty();
}

}  // namespace

RestartDecision DecideRestart(const v1::JobRecord& job) {
  const v1::AttemptRecord& last = *job.attempts().rbegin();
  if (IsFree(job, last)) return {.restart = true};
  const uint32_t allowed = job.spec().restarts();
  if (allowed == 0) return {};
  if (job.restored() && std::ranges::any_of(last.shares(), &v1::Share::abandoned)) {
    return {.why_not = "It is not started again, since it may have ended after the backup."};
  }

  uint32_t failures = 0;
  int repeats = 0;
  for (const v1::AttemptRecord& attempt : job.attempts()) {
    if (IsFree(job, attempt)) continue;
    const absl::Duration ran = UsefulTime(job, attempt);
    failures = ran >= kRestoresCount ? 1 : failures + 1;
    repeats = ran < kEarly && attempt.fingerprint() == last.fingerprint() ? repeats + 1 : 0;
  }
  if (failures > allowed) {
    return {.why_not = absl::StrCat("It has used its ", Count(allowed, "restart"), ".")};
  }
  if (repeats >= kMostRepeats) {
    return {.why_not =
                "It is not started again: it failed early, in the same way, three times running."};
  }
  return {.restart = true};
}

}  // namespace muster
