// What a job does as time passes: its timeouts, and its watch for a hang.

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "controller/cluster/job.h"
#include "controller/cluster/layout.h"

namespace muster {
namespace {

// Past the grace. A keeper reports processes that will not die sooner; this is for a stuck keeper.
constexpr absl::Duration kWaitForDeath = absl::Minutes(2);

}  // namespace

void Job::OnTime(absl::Time now) {
  if (!placed()) {
    if (!ended() && now >= Timeout()) End(TimeoutVerdict(), now);
    return;
  }
  if (now >= progress_.wait_for_cause_until) Stop(FromProto(record_.spec().failure_grace()), now);
  if (now >= PrepareDeadline()) TimeOutPreparing(now);
  if (now >= RunDeadline()) StopFor(TimeoutVerdict(), now);
  if (now >= HangDeadline()) AskAboutSilence(now);
  if (now >= GiveUpDeadline()) {
    for (int i = 0; i < attempt().assignments_size(); ++i) Abandon(i);
  }
  Advance(now);
}

absl::Time Job::NextDeadline() const {
  if (!placed()) return ended() ? absl::InfiniteFuture() : Timeout();
  return std::min({progress_.wait_for_cause_until, PrepareDeadline(), RunDeadline(), HangDeadline(),
                   GiveUpDeadline()});
}

void Job::OnInspection(int machine_rank, const v1::Inspection& inspection, absl::Time now) {
  if (!placed() || !progress_.hang_watch || attempt().has_stop_time()) return;
  if (!SpeaksOnlyOf(attempt().assignments(machine_rank).host(), inspection)) return;
  HangWatch& watch = *progress_.hang_watch;
  const HangWatch::Outcome outcome = watch.OnAnswer(machine_rank, inspection, now);
  if (outcome == HangWatch::Outcome::kHung) {
    StopFor(JudgeHang(record_, watch.views(), now), now);
  } else if (outcome == HangWatch::Outcome::kActive && attempt().has_silent_since()) {
    mutable_attempt().clear_silent_since();
    news_.changed = true;
  } else if (outcome == HangWatch::Outcome::kSilent && !attempt().has_silent_since()) {
    *mutable_attempt().mutable_silent_since() = ToProto(watch.last_activity());
    news_.changed = true;
    NewOrder(machine_rank)
        .set_note(absl::StrCat("warning: no rank has written anything for ",
                               ShortDuration(now - watch.last_activity()), "; 'ctl stacks ",
                               record_.id(), "' shows where they are"));
  }
}

void Job::WatchForHang(absl::Time last_activity) {
  const v1::JobSpec& spec = record_.spec();
  progress_.hang_watch.emplace(
      hang_warning_,
      spec.has_hang_timeout() ? FromProto(spec.hang_timeout()) : absl::InfiniteDuration(),
      last_activity);
}

void Job::AskAboutSilence(absl::Time now) {
  if (!progress_.hang_watch) return;
  std::set<int> running;
  for (int i = 0; i < attempt().assignments_size(); ++i) {
    if (!IsFinished(attempt().assignments(i))) running.insert(i);
  }
  const v1::InspectOrder order = progress_.hang_watch->StartRound(running, now);
  for (const int machine_rank : running) *NewOrder(machine_rank).mutable_inspect() = order;
}

void Job::TimeOutPreparing(absl::Time now) {
  std::vector<std::string> late;
  for (const v1::AssignmentRecord& assignment : attempt().assignments()) {
    if (assignment.report().phase() < v1::AttemptReport::PREPARED)
      late.push_back(assignment.host().name());
  }
  StopFor(
      PlainVerdict(v1::Cause::TIMED_OUT,
                   absl::StrCat(ListSome(late), " did not get ready within the prepare_timeout of ",
                                ShortDuration(FromProto(record_.spec().prepare_timeout()))),
                   late.empty() ? "" : late.front()),
      now);
}

Verdict Job::TimeoutVerdict() const {
  return PlainVerdict(v1::Cause::TIMED_OUT, "it reached its timeout of " +
                                                ShortDuration(FromProto(record_.spec().timeout())));
}

absl::Time Job::PrepareDeadline() const {
  if (attempt().has_start_time() || attempt().has_stop_time()) return absl::InfiniteFuture();
  return FromProto(attempt().place_time()) + FromProto(record_.spec().prepare_timeout());
}

absl::Time Job::Timeout() const {
  if (!record_.spec().has_timeout() || record_.attempts().empty()) return absl::InfiniteFuture();
  return FromProto(record_.attempts(0).place_time()) + FromProto(record_.spec().timeout());
}

absl::Time Job::RunDeadline() const {
  return attempt().has_stop_time() || all_gone() ? absl::InfiniteFuture() : Timeout();
}

absl::Time Job::HangDeadline() const {
  if (!progress_.hang_watch || attempt().has_stop_time() || all_gone()) {
    return absl::InfiniteFuture();
  }
  return progress_.hang_watch->next_round();
}

absl::Time Job::GiveUpDeadline() const {
  if (all_gone() || !attempt().has_stop_time()) return progress_.wait_for_output_until;
  return FromProto(attempt().stop_time()) + FromProto(attempt().grace()) + kWaitForDeath;
}

}  // namespace muster
