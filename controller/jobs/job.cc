#include "controller/jobs/job.h"

#include <algorithm>

#include "common/base/times.h"
#include "common/job/job_spec.h"
#include "controller/jobs/restarts.h"

namespace muster {
namespace {

Verdict CancelVerdict(const std::string& by) {
  return PlainVerdict(v1::Cause::CANCELLED, "cancelled by " + by);
}

}  // namespace

Job::Job(v1::JobRecord record, absl::Duration hang_warning, std::vector<HostOrder>& orders)
    : record_(std::move(record)),
      hang_warning_(hang_warning),
      orders_(orders),
      first_changing_attempt_(std::max(record_.attempts_size() - 1, 0)) {
  if (record_.state() != v1::JobStatus::QUEUED && !ended()) RunLatestAttempt();
}

void Job::OnRestored(absl::Time now) {
  record_.set_restored(true);
  changed_ = true;
  if (placed() && attempt().master_port() != 0) return;
  if (std::exchange(running_, nullptr)) record_.mutable_attempts()->RemoveLast();
  End(PlainVerdict(v1::Cause::HOST_FAULT,
                   "the controller was restored from a backup made before the job started; it may "
                   "have run since, so it is not started again"),
      now);
}

void Job::Place(v1::AttemptRecord attempt, absl::Time now) {
  // Only the latest attempt's ranks are ever shown, so a job with many attempts stays small.
  if (!record_.attempts().empty()) {
    for (auto& assignment : *record_.mutable_attempts()->rbegin()->mutable_assignments()) {
      assignment.mutable_report()->clear_ranks();
    }
  }
  *attempt.mutable_place_time() = ToProto(now);
  *record_.add_attempts() = std::move(attempt);
  record_.set_restored(false);
  record_.clear_restart_time();
  record_.set_state(v1::JobStatus::PREPARING);
  changed_ = true;
  RunLatestAttempt();
  running_->Remind(0);
}

void Job::Cancel(const std::string& by, bool skip_grace, absl::Time now) {
  if (placed()) {
    record_.set_cancelled_by(by);
    changed_ = true;
    running_->Cancel(CancelVerdict(by), skip_grace, now);
  } else if (!ended()) {
    End(CancelVerdict(by), now);
  }
}

void Job::OnTime(absl::Time now) {
  if (placed()) {
    running_->OnTime(now);
  } else if (now >= NextDeadline()) {
    End(TimeoutVerdict(record_.spec()), now);
  }
}

absl::Time Job::NextDeadline() const {
  if (placed()) return running_->NextDeadline();
  return ended() ? absl::InfiniteFuture() : Timeout();
}

Job::News Job::Settle(absl::Time now) {
  const bool attempt_ended = placed() && running_->ended();
  if (attempt_ended) {
    running_.reset();
    RestartOrEnd(now);
  } else if (placed()) {
    record_.set_state(running_->state());
    changed_ |= running_->TakeChanged();
  }
  return {.changed = std::exchange(changed_, false) || attempt_ended,
          .attempt_ended = attempt_ended};
}

JobChange Job::TakeChange() {
  const int latest = std::max(record_.attempts_size() - 1, 0);
  return JobChange::Of(record_, std::exchange(first_changing_attempt_, latest));
}

void Job::DropSecrets() {
  record_.mutable_spec()->clear_env();
  record_.mutable_spec()->clear_inherited_env();
  if (record_.spec().has_notice()) record_.mutable_spec()->mutable_notice()->clear_input();
}

bool Job::ended() const { return HasEnded(record_.state()); }

void Job::RunLatestAttempt() {
  const Attempt::Limits limits{.hang_warning = hang_warning_, .timeout = Timeout()};
  running_ =
      std::make_unique<Attempt>(record_, *record_.mutable_attempts()->rbegin(), limits, orders_);
}

void Job::RestartOrEnd(absl::Time now) {
  const Verdict own{.cause = attempt().cause(), .exit_code = attempt().exit_code()};
  const bool failed = attempt().has_cause() && own.cause.kind() != v1::Cause::CANCELLED;
  RestartDecision decision = failed && now < Timeout() ? DecideRestart(record_) : RestartDecision();
  if (decision.restart && now + decision.backoff >= Timeout()) {
    decision = {.why_not = "It is not started again: its timeout would pass during the backoff."};
  }
  record_.set_why_no_restart(decision.why_not);
  if (!decision.restart) {
    End(own, now);
  } else if (!record_.cancelled_by().empty()) {
    End(CancelVerdict(record_.cancelled_by()), now);
  } else {
    *record_.mutable_restart_time() = ToProto(now + decision.backoff);
    record_.set_state(v1::JobStatus::QUEUED);
  }
}

void Job::End(const Verdict& verdict, absl::Time now) {
  *record_.mutable_end_time() = ToProto(now);
  *record_.mutable_cause() = verdict.cause;
  record_.set_exit_code(verdict.exit_code);
  const v1::Cause::Kind kind = verdict.cause.kind();
  record_.set_state(kind == v1::Cause::CANCELLED ? v1::JobStatus::CANCELLED
                                                 : v1::JobStatus::FAILED);
  if (kind == v1::Cause::NONE) record_.set_state(v1::JobStatus::SUCCEEDED);
  changed_ = true;
}

absl::Time Job::Timeout() const {
  if (!record_.spec().has_timeout() || record_.attempts().empty()) return absl::InfiniteFuture();
  return FromProto(record_.attempts(0).place_time()) + FromProto(record_.spec().timeout());
}

}  // namespace muster
