// A job's attempts, and how they end. Its deadlines are in job_deadlines.cc.

#include "controller/cluster/job.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "common/base/times.h"
#include "common/job/job_spec.h"
#include "controller/cluster/layout.h"
#include "controller/cluster/restarts.h"

namespace muster {
namespace {

using Report = v1::AttemptReport;

constexpr absl::Duration kWaitForCause = absl::Seconds(2);
constexpr absl::Duration kWaitForOutput = absl::Minutes(1);
constexpr int kMostGpuEvents = 16;
constexpr int kMostWarnings = 16;

// A report may only speak of its own share's ranks, and never goes back.
bool IsNews(const Report& report, const v1::AssignmentRecord& assignment) {
  const v1::JobHost& host = assignment.host();
  if (std::cmp_greater(report.ranks_size(), host.rank_count())) return false;
  for (int i = 0; i < report.ranks_size(); ++i) {
    if (report.ranks(i).rank() != host.first_rank() + i) return false;
  }
  const auto exits = [](const Report& of) {
    return std::ranges::count_if(of.ranks(), &v1::RankReport::has_exit);
  };
  const Report& known = assignment.report();
  // After a restart, an agent whose keeper has died knows less than it once told.
  return !assignment.abandoned() && !known.output_delivered() && report.phase() >= known.phase() &&
         (report.phase() > known.phase() || report.has_fault() || exits(report) >= exits(known));
}

// How a host answers a stop for an attempt that it does not have.
bool IsEmptyHanded(const Report& report) {
  return report.phase() == Report::FINISHED && report.ranks().empty() && !report.has_fault() &&
         !report.has_output_sizes();
}

bool RanToTheEnd(const v1::AssignmentRecord& assignment) {
  const auto& ranks = assignment.report().ranks();
  return std::cmp_equal(ranks.size(), assignment.host().rank_count()) &&
         std::ranges::all_of(ranks, [](const v1::RankReport& rank) {
           return rank.has_exit() && rank.exit().stop_reason() == v1::RankExit::NONE;
         });
}

// Keeps what the ranks' ends were, where the new report no longer says.
void Update(const Report& report, v1::AssignmentRecord& assignment) {
  Report known = std::exchange(*assignment.mutable_report(), report);
  if (report.ranks().empty())
    assignment.mutable_report()->mutable_ranks()->Swap(known.mutable_ranks());
}

// The logs have it all, and the cause has what matters.
void DropEvidence(v1::AttemptRecord& attempt) {
  for (v1::AssignmentRecord& assignment : *attempt.mutable_assignments()) {
    for (v1::RankReport& rank : *assignment.mutable_report()->mutable_ranks()) {
      rank.clear_before_stop();
      if (!rank.has_exit()) continue;
      rank.mutable_exit()->clear_last_output();
      rank.mutable_exit()->clear_recorded_error();
    }
  }
}

}  // namespace

bool IsFinished(const v1::AssignmentRecord& assignment) {
  return assignment.report().phase() == Report::FINISHED;
}

void Job::Tally::Add(const v1::AssignmentRecord& assignment, int sign) {
  if (assignment.report().phase() >= Report::PREPARED) prepared += sign;
  if (assignment.report().phase() >= Report::RUNNING) started += sign;
  if (assignment.abandoned() || IsFinished(assignment)) gone += sign;
  if (assignment.abandoned() ||
      (IsFinished(assignment) && assignment.report().output_delivered())) {
    settled += sign;
  }
}

Job::Job(v1::JobRecord record, absl::Duration hang_warning, std::vector<HostOrder>& orders)
    : record_(std::move(record)), hang_warning_(hang_warning), orders_(orders) {
  if (!placed()) return;
  // The first format had no such field.
  if (attempt().has_cause() && !attempt().cause().has_rank()) {
    mutable_attempt().set_cause_is_final(true);
  }
  absl::Time last_activity = FromProto(attempt().start_time());
  for (const v1::AssignmentRecord& assignment : attempt().assignments()) {
    progress_.tally.Add(assignment, 1);
    for (const v1::RankReport& rank : assignment.report().ranks()) {
      last_activity = std::max(last_activity, FromProto(rank.exit().time()));
      // Any wait for a cause to show is long over.
      if (HasFailed(rank)) NoteFailure(rank, absl::UnixEpoch());
    }
  }
  if (attempt().has_stop_time()) progress_.wait_for_cause_until = absl::InfiniteFuture();
  if (attempt().has_start_time()) WatchForHang(last_activity);
}

void Job::OnRestored(absl::Time now) {
  record_.set_restored(true);
  news_.changed = true;
  if (placed() && attempt().master_port() != 0) return;
  if (placed()) record_.mutable_attempts()->RemoveLast();
  End(PlainVerdict(v1::Cause::HOST_FAULT,
                   "the controller was restored from a backup made before the job started; it may "
                   "have run since, so it is not started again"),
      now);
}

void Job::Place(v1::AttemptRecord attempt, absl::Time now) {
  // So that the record of a job with many attempts stays small.
  if (!record_.attempts().empty()) {
    for (v1::AssignmentRecord& assignment : *mutable_attempt().mutable_assignments()) {
      assignment.mutable_report()->clear_ranks();
    }
  }
  *attempt.mutable_place_time() = ToProto(now);
  *record_.add_attempts() = std::move(attempt);
  record_.set_restored(false);
  record_.clear_restart_time();
  SetState(v1::JobStatus::PREPARING);
  Remind(0);
}

void Job::OnPort(const v1::PortReport& port, absl::Time now) {
  if (!placed() || attempt().master_port() != 0) return;
  if (port.port() == 0) {
    v1::Fault fault;
    fault.set_message(port.error());
    StopFor(JudgeFault(fault, attempt().assignments(0).host().name()), now);
  } else {
    mutable_attempt().set_master_port(port.port());
    news_.changed = true;
    RemindAll();
  }
  Advance(now);
}

void Job::OnReport(int machine_rank, const Report& report, absl::Time now) {
  if (!placed() || !IsNews(report, attempt().assignments(machine_rank))) return;
  if (attempt().has_start_time() && IsEmptyHanded(report)) {
    OnMissing(machine_rank, now);
    return;
  }
  v1::AssignmentRecord& assignment = *mutable_attempt().mutable_assignments(machine_rank);
  const auto& known = assignment.report().ranks();
  bool found_culprit = false;
  for (int i = 0; i < report.ranks_size(); ++i) {
    if (!report.ranks(i).has_exit() || (i < known.size() && known[i].has_exit())) continue;
    if (progress_.hang_watch) progress_.hang_watch->OnActivity(now);
    if (HasFailed(report.ranks(i))) found_culprit |= NoteFailure(report.ranks(i), now);
  }
  const bool newly_prepared =
      report.phase() == Report::PREPARED && assignment.report().phase() < Report::PREPARED;
  progress_.tally.Add(assignment, -1);
  Update(report, assignment);
  progress_.tally.Add(assignment, 1);

  const bool cut_short =
      IsFinished(assignment) && !RanToTheEnd(assignment) && !progress_.has_symptom;
  if (report.has_fault()) StopFor(JudgeFault(report.fault(), assignment.host().name()), now);
  if (found_culprit && attempt().has_stop_time()) Judge();
  if ((found_culprit || cut_short) && !attempt().has_stop_time()) {
    Stop(FromProto(record_.spec().failure_grace()), now);
  }
  if (newly_prepared) Remind(machine_rank);
  if (!report.survivors().empty()) Abandon(machine_rank);
  Advance(now);
}

void Job::OnGpuEvent(int machine_rank, const v1::GpuEvent& event) {
  if (!placed()) return;
  auto& events = *mutable_attempt().mutable_assignments(machine_rank)->mutable_gpu_events();
  if (events.size() == kMostGpuEvents) events.erase(events.begin());
  *events.Add() = event;
  news_.changed = true;
}

void Job::OnMissing(int machine_rank, absl::Time now) {
  const v1::AssignmentRecord& assignment = attempt().assignments(machine_rank);
  if (!assignment.has_report() && !attempt().has_start_time() && !record_.restored()) return;
  GiveUpOn(
      machine_rank, v1::Cause::HOST_FAULT,
      absl::StrCat(assignment.host().name(), " came back with no trace of the job; ",
                   record_.restored() ? "it may have ended after the controller's backup was made"
                                      : "it restarted, or its agent's state folder was lost"),
      now);
}

void Job::OnHostLost(int machine_rank, absl::Time now) {
  GiveUpOn(machine_rank, v1::Cause::HOST_LOST,
           absl::StrCat("host ", attempt().assignments(machine_rank).host().name(),
                        " stopped answering"),
           now);
}

void Job::Remind(int machine_rank) {
  const v1::AssignmentRecord& assignment = attempt().assignments(machine_rank);
  if (!placed() || IsFinished(assignment)) return;
  if (attempt().master_port() == 0) {
    if (machine_rank == 0 && !attempt().has_stop_time()) {
      NewOrder(0).mutable_find_port()->set_port(record_.spec().master_port());
    }
  } else if (attempt().has_stop_time()) {
    *NewOrder(machine_rank).mutable_stop()->mutable_grace() = attempt().grace();
  } else if (!attempt().has_start_time()) {
    if (!assignment.has_report()) {
      *NewOrder(machine_rank).mutable_prepare() = AssignmentFor(record_, machine_rank);
    }
  } else if (assignment.report().phase() == Report::PREPARED) {
    NewOrder(machine_rank).mutable_start();
  }
}

void Job::Signal(int signal) {
  for (int i = 0; i < attempt().assignments_size(); ++i) {
    NewOrder(i).mutable_signal()->set_signal(signal);
  }
}

void Job::Warn(int machine_rank, const std::string& warning) {
  const auto& given = attempt().warnings();
  if (!placed() || given.size() >= kMostWarnings || std::ranges::count(given, warning) > 0) return;
  mutable_attempt().add_warnings(warning);
  NewOrder(machine_rank).set_note("warning: " + warning);
  news_.changed = true;
}

void Job::Cancel(const std::string& by, bool skip_grace, absl::Time now) {
  if (ended()) return;
  const Verdict cancelled = PlainVerdict(v1::Cause::CANCELLED, "cancelled by " + by);
  if (!placed()) {
    End(cancelled, now);
    return;
  }
  record_.set_cancelled_by(by);
  news_.changed = true;
  // With every rank gone there is nothing to stop, only output to wait for.
  if (all_gone()) return;
  StopFor(cancelled, now);
  if (skip_grace) Stop(absl::ZeroDuration(), now);
  Advance(now);
}

void Job::DropSecrets() {
  record_.mutable_spec()->clear_env();
  record_.mutable_spec()->clear_inherited_env();
  if (record_.spec().has_notice()) record_.mutable_spec()->mutable_notice()->clear_input();
}

bool Job::ended() const { return HasEnded(record_.state()); }

v1::Order& Job::NewOrder(int machine_rank) {
  return AddOrder(attempt().assignments(machine_rank).host().name(), attempt().id(), orders_);
}

void Job::RemindAll() {
  for (int i = 0; i < attempt().assignments_size(); ++i) Remind(i);
}

void Job::Abandon(int machine_rank) {
  v1::AssignmentRecord& assignment = *mutable_attempt().mutable_assignments(machine_rank);
  if (assignment.abandoned() || assignment.report().output_delivered()) return;
  progress_.tally.Add(assignment, -1);
  assignment.set_abandoned(true);
  progress_.tally.Add(assignment, 1);
}

void Job::GiveUpOn(int machine_rank, v1::Cause::Kind kind, const std::string& why, absl::Time now) {
  if (!placed()) return;
  if (const v1::AssignmentRecord& assignment = attempt().assignments(machine_rank);
      !IsFinished(assignment)) {
    StopFor(PlainVerdict(kind, why, assignment.host().name()), now);
  }
  Abandon(machine_rank);
  Advance(now);
}

bool Job::NoteFailure(const v1::RankReport& rank, absl::Time now) {
  if (progress_.has_culprit) return false;
  progress_.has_culprit = Diagnose(rank, record_.spec().workdir()).role == Role::kCause;
  progress_.has_symptom = !progress_.has_culprit;
  // A rank's sockets can close before it prints its traceback, and a stop would cut that off.
  if (!attempt().has_stop_time()) {
    progress_.wait_for_cause_until = std::min(progress_.wait_for_cause_until, now + kWaitForCause);
  }
  return progress_.has_culprit;
}

void Job::StopFor(const Verdict& verdict, absl::Time now) {
  const v1::Cause::Kind kind = verdict.cause.kind();
  const bool orderly = kind == v1::Cause::CANCELLED || kind == v1::Cause::TIMED_OUT;
  // A host's fault explains complaints about a peer. What Muster itself decided explains nothing.
  const bool explains =
      !attempt().cause_is_final() && !progress_.has_culprit && !(orderly && progress_.has_symptom);
  if (explains) {
    SetCause(verdict);
    mutable_attempt().set_cause_is_final(true);
  }
  if (attempt().has_stop_time()) return;
  const v1::JobSpec& spec = record_.spec();
  Stop(FromProto(explains && orderly ? spec.stop_grace() : spec.failure_grace()), now);
}

void Job::Stop(absl::Duration grace, absl::Time now) {
  progress_.wait_for_cause_until = absl::InfiniteFuture();
  if (attempt().has_stop_time() && grace >= FromProto(attempt().grace())) return;
  *mutable_attempt().mutable_stop_time() = ToProto(now);
  *mutable_attempt().mutable_grace() = ToProto(grace);
  SetState(v1::JobStatus::STOPPING);
  RemindAll();
  Judge();
}

void Job::SetCause(const Verdict& verdict) {
  *mutable_attempt().mutable_cause() = verdict.cause;
  mutable_attempt().set_exit_code(verdict.exit_code);
  mutable_attempt().set_fingerprint(verdict.fingerprint);
}

void Job::Judge() {
  if (attempt().cause_is_final()) return;
  const Verdict verdict = JudgeRanks(record_);
  if (verdict.cause.kind() != v1::Cause::NONE) SetCause(verdict);
}

void Job::Advance(absl::Time now) {
  const Tally& tally = progress_.tally;
  const int assignments = attempt().assignments_size();
  const bool stopping = attempt().has_stop_time();
  // Without a port, no host was asked to prepare.
  if (tally.settled == assignments || (stopping && attempt().master_port() == 0)) {
    EndAttempt(now);
    return;
  }
  if (all_gone()) {
    progress_.wait_for_output_until =
        std::min(progress_.wait_for_output_until, now + kWaitForOutput);
  }
  if (stopping) return;
  if (!attempt().has_start_time() && tally.prepared == assignments) {
    *mutable_attempt().mutable_start_time() = ToProto(now);
    news_.changed = true;
    RemindAll();
    WatchForHang(now);
  }
  if (record_.state() == v1::JobStatus::PREPARING && tally.started == assignments) {
    SetState(v1::JobStatus::RUNNING);
  }
}

void Job::EndAttempt(absl::Time now) {
  Judge();
  if (!attempt().has_cause() && !std::ranges::all_of(attempt().assignments(), RanToTheEnd)) {
    SetCause(PlainVerdict(v1::Cause::HOST_FAULT,
                          "its ranks were stopped, and the reason was lost in a restart"));
  }
  *mutable_attempt().mutable_end_time() = ToProto(now);
  mutable_attempt().clear_silent_since();
  DropEvidence(mutable_attempt());
  progress_ = {};
  news_.attempt_ended = true;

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
    End(PlainVerdict(v1::Cause::CANCELLED, "cancelled by " + record_.cancelled_by()), now);
  } else {
    *record_.mutable_restart_time() = ToProto(now + decision.backoff);
    SetState(v1::JobStatus::QUEUED);
  }
}

void Job::End(const Verdict& verdict, absl::Time now) {
  *record_.mutable_end_time() = ToProto(now);
  *record_.mutable_cause() = verdict.cause;
  record_.set_exit_code(verdict.exit_code);
  if (verdict.cause.kind() == v1::Cause::NONE) {
    SetState(v1::JobStatus::SUCCEEDED);
  } else {
    const bool cancelled = verdict.cause.kind() == v1::Cause::CANCELLED;
    SetState(cancelled ? v1::JobStatus::CANCELLED : v1::JobStatus::FAILED);
  }
}

void Job::SetState(v1::JobStatus::State state) {
  record_.set_state(state);
  news_.changed = true;
}

}  // namespace muster
