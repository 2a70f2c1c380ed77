#include "controller/jobs/restarts.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/exit_codes.h"
#include "controller/jobs/job_status.h"

namespace muster {
namespace {

constexpr absl::Duration kEarly = absl::Minutes(10);
constexpr absl::Duration kRestoresCount = absl::Hours(1);
constexpr int kMostRepeats = 3;
// Failures that are the same but closer together than this may be one short outage.
constexpr absl::Duration kLeastSpanOfRepeats = absl::Minutes(1);
constexpr absl::Duration kFirstBackoff = absl::Seconds(5);
constexpr absl::Duration kLongestBackoff = absl::Minutes(5);

// Returns how long the ranks ran, without the silence that ended in a hang's verdict.
absl::Duration UsefulTime(const v1::JobRecord& job, const v1::AttemptRecord& attempt) {
  const absl::Duration ran = RunningTime(attempt, FromProto(attempt.end_time()));
  return attempt.cause_is_final() && attempt.exit_code() == kTimeoutExitCode
             ? ran - FromProto(job.spec().hang_timeout())
             : ran;
}

// A failed health check uses up no restart: no rank has started, and another host may do.
bool IsExemptFromLimit(const v1::JobRecord& job, const v1::AttemptRecord& attempt) {
  return attempt.cause().kind() == v1::Cause::UNHEALTHY && job.spec().hosts().empty();
}

// None after the first failure, and then 5 s, 15 s, 45 s and so on while attempts keep failing
// early. Failed health checks and the job's own failures are counted apart.
absl::Duration Backoff(const v1::JobRecord& job) {
  const v1::AttemptRecord& last = *job.attempts().rbegin();
  absl::Duration backoff;
  bool failed_before = false;
  for (const v1::AttemptRecord& attempt : job.attempts()) {
    if (UsefulTime(job, attempt) >= kEarly) {
      backoff = absl::ZeroDuration();
      failed_before = false;
    }
    if (IsExemptFromLimit(job, attempt) == IsExemptFromLimit(job, last) &&
        std::exchange(failed_before, true)) {
      backoff = std::clamp(3 * backoff, kFirstBackoff, kLongestBackoff);
    }
  }
  return backoff;
}

}  // namespace

RestartDecision DecideRestart(const v1::JobRecord& job) {
  const v1::AttemptRecord& last = *job.attempts().rbegin();
  if (IsExemptFromLimit(job, last)) return {.restart = true, .backoff = Backoff(job)};
  const uint32_t allowed = job.spec().restarts();
  if (allowed == 0) return {};
  if (last.cause().kind() == v1::Cause::SPLIT_WORLD) {
    return {.why_not = "It is not started again, since its script would do the same."};
  }
  if (job.restored() && std::ranges::any_of(last.assignments(), &v1::AssignmentRecord::abandoned)) {
    return {.why_not = "It is not started again, since it may have ended after the backup."};
  }

  uint32_t failures = 0;
  int repeats = 0;
  absl::Time first_repeat;
  for (const v1::AttemptRecord& attempt : job.attempts()) {
    if (IsExemptFromLimit(job, attempt)) continue;
    const absl::Duration ran = UsefulTime(job, attempt);
    failures = ran >= kRestoresCount ? 1 : failures + 1;
    repeats = ran < kEarly && attempt.fingerprint() == last.fingerprint() ? repeats + 1 : 0;
    if (repeats == 1) first_repeat = FromProto(attempt.end_time());
  }
  if (failures > allowed) {
    return {.why_not = absl::StrCat("It has used its ", Count(allowed, "restart"), ".")};
  }
  const absl::Duration span = FromProto(last.end_time()) - first_repeat;
  if (repeats >= kMostRepeats && span >= kLeastSpanOfRepeats) {
    return {.why_not = absl::StrCat("It is not started again: it failed early, in the same way, ",
                                    repeats, " times running over ", ShortDuration(span), ".")};
  }
  return {.restart = true, .backoff = Backoff(job)};
}

}  // namespace muster
