#include "controller/cluster/job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

#include "common/job_spec.h"
#include "common/text.h"
#include "common/times.h"
#include "controller/cluster/layout.h"

namespace muster {
namespace {

using Report = v1::AttemptReport;

constexpr absl::Duration kWaitForCause = absl::Seconds(2);
constexpr absl::Duration kWaitForOutput = absl::Minutes(1);
// Past the grace. A keeper reports processes that will not die sooner; this is for a stuck keeper.
constexpr absl::Duration kWaitForDeath = absl::Minutes(2);

// A report may only speak of its own share's ranks, and never goes back.
bool IsNews(const Report& report, const v1::Share& share) {
  const v1::JobHost& host = share.host();
  if (std::cmp_greater(report.ranks_size(), host.rank_count())) return false;
  for (int i = 0; i < report.ranks_size(); ++i) {
    if (report.ranks(i).rank() != host.first_rank() + i) return false;
  }
  return !share.abandoned() && report.phase() >= share.report().phase() &&
         !share.report().output_delivered();
}

bool RanToTheEnd(const v1::Share& share, const Report& report) {
  const auto& ranks = report.ranks();
  return std::cmp_equal(ranks.size(), share.host().rank_count()) &&
         std::ranges::all_of(ranks, [](const v1::RankReport& rank) {
           return rank.has_exit() && rank.exit().push() == v1::RankExit::NONE;
         });
}

std::vector<Verdict> JudgeNewFailures(const v1::Share& share, const Report& report) {
  const auto& known = share.report().ranks();
  std::vector<Verdict> verdicts;
  for (int i = 0; i < report.ranks_size(); ++i) {
    if (HasFailed(report.ranks(i)) && (i >= known.size() || !known[i].has_exit())) {
      verdicts.push_back(JudgeRank(report.ranks(i), share.host().name()));
    }
  }
  std::ranges::stable_sort(verdicts, {}, &Verdict::time);
  return verdicts;
}

}  // namespace

bool IsFinished(const v1::Share& share) { return share.report().phase() == Report::FINISHED; }

void Job::Tally::Add(const v1::Share& share, int sign) {
  if (share.report().phase() >= Report::PREPARED) prepared += sign;
  if (share.report().phase() >= Report::RUNNING) started += sign;
  if (share.abandoned() || IsFinished(share)) gone += sign;
  if (share.abandoned() || (IsFinished(share) && share.report().output_delivered()))
    settled += sign;
}

Job::Job(v1::JobRecord record, std::vector<HostOrder>& orders)
    : record_(std::move(record)), orders_(orders) {
  if (!placed()) return;
  const v1::Cause& cause = attempt().cause();
  if (attempt().has_cause()) {
    verdict_ = {
        .cause = cause, .exit_code = attempt().exit_code(), .weight = Verdict::Weight::kFinal};
  }
  for (const v1::Share& share : attempt().shares()) {
    tally_.Add(share, 1);
    for (const v1::RankReport& rank : share.report().ranks()) {
      if (cause.has_rank() && cause.rank() == rank.rank()) verdict_ = JudgeRank(rank, cause.host());
    }
  }
  // It was waiting for a cause to show. That time has passed.
  if (attempt().has_cause() && !attempt().has_stop_time())
    wait_for_cause_until_ = absl::UnixEpoch();
}

void Job::OnRestored(absl::Time now) {
  record_.set_restored(true);
  changed_ = true;
  if (placed() && attempt().master_port() != 0) return;
  record_.clear_attempts();
  verdict_ = FinalVerdict(v1::Cause::HOST_FAULT,
                          "the controller was restored from a backup made before the job started; "
                          "it may have run since, so it is not started again");
  End(now);
}

void Job::Place(v1::AttemptRecord attempt, absl::Time now) {
  *attempt.mutable_place_time() = ToProto(now);
  *record_.add_attempts() = std::move(attempt);
  SetState(v1::JobStatus::PREPARING);
  Remind(0);
}

void Job::OnPort(const v1::PortReport& port, absl::Time now) {
  if (ended() || attempt().master_port() != 0) return;
  if (port.port() == 0) {
    v1::Fault fault;
    fault.set_message(port.error());
    Consider(JudgeFault(fault, attempt().shares(0).host().name()), now);
  } else {
    mutable_attempt().set_master_port(port.port());
    changed_ = true;
    RemindAll();
  }
  Advance(now);
}

void Job::OnReport(int machine_rank, const Report& report, absl::Time now) {
  if (ended() || !IsNews(report, attempt().shares(machine_rank))) return;
  v1::Share& share = *mutable_attempt().mutable_shares(machine_rank);
  Weigh(share, report, now);
  const bool newly_prepared =
      report.phase() == Report::PREPARED && share.report().phase() < Report::PREPARED;
  tally_.Add(share, -1);
  *share.mutable_report() = report;
  tally_.Add(share, 1);
  if (newly_prepared) Remind(machine_rank);
  if (!report.survivors().empty()) Abandon(machine_rank);
  Advance(now);
}

void Job::OnMissing(int machine_rank, absl::Time now) {
  const v1::Share& share = attempt().shares(machine_rank);
  if (!share.has_report() && !attempt().has_start_time() && !record_.restored()) return;
  GiveUpOn(
      machine_rank, v1::Cause::HOST_FAULT,
      absl::StrCat(share.host().name(), " came back with no trace of the job; ",
                   record_.restored() ? "it may have ended after the controller's backup was made"
                                      : "it restarted, or its agent's state folder was lost"),
      now);
}

void Job::OnHostLost(int machine_rank, absl::Time now) {
  GiveUpOn(
      machine_rank, v1::Cause::HOST_LOST,
      absl::StrCat("host ", attempt().shares(machine_rank).host().name(), " stopped answering"),
      now);
}

void Job::OnTime(absl::Time now) {
  if (ended()) return;
  const v1::JobSpec& spec = record_.spec();
  if (now >= wait_for_cause_until_) Stop(FromProto(spec.failure_grace()), now);
  if (now >= PrepareDeadline()) {
    std::vector<std::string> late;
    for (const v1::Share& share : attempt().shares()) {
      if (share.report().phase() < Report::PREPARED) late.push_back(share.host().name());
    }
    Consider(FinalVerdict(
                 v1::Cause::TIMED_OUT,
                 absl::StrCat(ListSome(late), " did not get ready within the prepare_timeout of ",
                              ShortDuration(FromProto(spec.prepare_timeout()))),
                 late.empty() ? "" : late.front()),
             now);
  }
  if (now >= RunDeadline()) {
    Consider(FinalVerdict(v1::Cause::TIMED_OUT,
                          "it reached its timeout of " + ShortDuration(FromProto(spec.timeout()))),
             now);
  }
  if (now >= GiveUpDeadline()) {
    for (int i = 0; i < attempt().shares_size(); ++i) Abandon(i);
  }
  Advance(now);
}

void Job::Remind(int machine_rank) {
  const v1::Share& share = attempt().shares(machine_rank);
  if (ended() || IsFinished(share)) return;
  if (attempt().master_port() == 0) {
    if (machine_rank == 0 && !attempt().has_stop_time()) {
      NewOrder(0).mutable_find_port()->set_port(record_.spec().master_port());
    }
  } else if (attempt().has_stop_time()) {
    *NewOrder(machine_rank).mutable_stop()->mutable_grace() = attempt().grace();
  } else if (!attempt().has_start_time()) {
    if (!share.has_report()) {
      *NewOrder(machine_rank).mutable_prepare() = AssignmentFor(record_, machine_rank);
    }
  } else if (share.report().phase() == Report::PREPARED) {
    NewOrder(machine_rank).mutable_start();
  }
}

void Job::Signal(int signal) {
  for (int i = 0; i < attempt().shares_size(); ++i)
    NewOrder(i).mutable_signal()->set_signal(signal);
}

void Job::Cancel(const std::string& by, bool skip_grace, absl::Time now) {
  if (ended()) return;
  const Verdict cancelled = FinalVerdict(v1::Cause::CANCELLED, "cancelled by " + by);
  if (!placed()) {
    verdict_ = cancelled;
    End(now);
    return;
  }
  // With every rank gone there is nothing to cancel, only output to wait for.
  if (all_gone()) return;
  if (skip_grace) Stop(absl::ZeroDuration(), now);
  Consider(cancelled, now);
  Advance(now);
}

absl::Time Job::NextDeadline() const {
  if (!placed() || ended()) return absl::InfiniteFuture();
  return std::min({wait_for_cause_until_, PrepareDeadline(), RunDeadline(), GiveUpDeadline()});
}

bool Job::TakeChanged() { return std::exchange(changed_, false); }

bool Job::ended() const { return HasEnded(record_.state()); }

v1::Order& Job::NewOrder(int machine_rank) {
  orders_.push_back({.host = attempt().shares(machine_rank).host().name()});
  orders_.back().order.set_attempt_id(attempt().id());
  return orders_.back().order;
}

void Job::RemindAll() {
  for (int i = 0; i < attempt().shares_size(); ++i) Remind(i);
}

void Job::Abandon(int machine_rank) {
  v1::Share& share = *mutable_attempt().mutable_shares(machine_rank);
  if (share.abandoned() || share.report().output_delivered()) return;
  tally_.Add(share, -1);
  share.set_abandoned(true);
  tally_.Add(share, 1);
}

void Job::GiveUpOn(int machine_rank, v1::Cause::Kind kind, const std::string& why, absl::Time now) {
  if (ended()) return;
  if (const v1::Share& share = attempt().shares(machine_rank); !IsFinished(share)) {
    Consider(FinalVerdict(kind, why, share.host().name()), now);
  }
  Abandon(machine_rank);
  Advance(now);
}

void Job::Weigh(const v1::Share& share, const Report& report, absl::Time now) {
  const std::string& host = share.host().name();
  for (const Verdict& verdict : JudgeNewFailures(share, report)) Consider(verdict, now);
  if (report.has_fault()) Consider(JudgeFault(report.fault(), host), now);
  if (report.phase() != Report::FINISHED || verdict_.weight != Verdict::Weight::kNone) return;
  if (!RanToTheEnd(share, report)) {
    Consider(FinalVerdict(v1::Cause::HOST_FAULT,
                          absl::StrCat("the ranks on ", host,
                                       " were stopped, and the reason was lost in a restart"),
                          host),
             now);
  }
}

void Job::Consider(const Verdict& verdict, absl::Time now) {
  if (verdict.Outweighs(verdict_)) {
    verdict_ = verdict;
    *mutable_attempt().mutable_cause() = verdict.cause;
    mutable_attempt().set_exit_code(verdict.exit_code);
  }
  if (attempt().has_stop_time()) return;
  if (verdict.weight == Verdict::Weight::kSymptom) {
    // A rank's sockets can close before it prints its traceback, and a stop would cut that off.
    wait_for_cause_until_ = std::min(wait_for_cause_until_, now + kWaitForCause);
    return;
  }
  const v1::Cause::Kind kind = verdict_.cause.kind();
  const bool orderly = kind == v1::Cause::CANCELLED || kind == v1::Cause::TIMED_OUT;
  Stop(FromProto(orderly ? record_.spec().stop_grace() : record_.spec().failure_grace()), now);
}

void Job::Stop(absl::Duration grace, absl::Time now) {
  wait_for_cause_until_ = absl::InfiniteFuture();
  if (attempt().has_stop_time() && grace >= FromProto(attempt().grace())) return;
  *mutable_attempt().mutable_stop_time() = ToProto(now);
  *mutable_attempt().mutable_grace() = ToProto(grace);
  SetState(v1::JobStatus::STOPPING);
  RemindAll();
}

void Job::Advance(absl::Time now) {
  const int shares = attempt().shares_size();
  const bool stopping = attempt().has_stop_time();
  // Without a port, no host was asked to prepare.
  if (tally_.settled == shares || (stopping && attempt().master_port() == 0)) {
    End(now);
    return;
  }
  if (all_gone()) wait_for_output_until_ = std::min(wait_for_output_until_, now + kWaitForOutput);
  if (stopping) return;
  if (!attempt().has_start_time() && tally_.prepared == shares) {
    *mutable_attempt().mutable_start_time() = ToProto(now);
    changed_ = true;
    RemindAll();
  }
  if (record_.state() == v1::JobStatus::PREPARING && tally_.started == shares) {
    SetState(v1::JobStatus::RUNNING);
  }
}

void Job::End(absl::Time now) {
  *record_.mutable_end_time() = ToProto(now);
  *record_.mutable_cause() = verdict_.cause;
  record_.set_exit_code(verdict_.exit_code);
  record_.mutable_spec()->clear_env();
  record_.mutable_spec()->clear_inherited_env();
  for (v1::AttemptRecord& past : *record_.mutable_attempts()) {
    for (v1::Share& share : *past.mutable_shares()) {
      // The logs have it all, and the cause has what matters.
      for (v1::RankReport& rank : *share.mutable_report()->mutable_ranks()) {
        if (rank.has_exit()) rank.mutable_exit()->clear_last_output();
      }
    }
  }
  if (verdict_.weight == Verdict::Weight::kNone) {
    SetState(v1::JobStatus::SUCCEEDED);
  } else {
    const bool cancelled = verdict_.cause.kind() == v1::Cause::CANCELLED;
    SetState(cancelled ? v1::JobStatus::CANCELLED : v1::JobStatus::FAILED);
  }
}

void Job::SetState(v1::JobStatus::State state) {
  record_.set_state(state);
  changed_ = true;
}

absl::Time Job::PrepareDeadline() const {
  if (attempt().has_start_time() || attempt().has_stop_time()) return absl::InfiniteFuture();
  return FromProto(attempt().place_time()) + FromProto(record_.spec().prepare_timeout());
}

absl::Time Job::RunDeadline() const {
  if (!record_.spec().has_timeout() || attempt().has_stop_time() || all_gone()) {
    return absl::InfiniteFuture();
  }
  return FromProto(record_.attempts(0).place_time()) + FromProto(record_.spec().timeout());
}

absl::Time Job::GiveUpDeadline() const {
  if (all_gone() || !attempt().has_stop_time()) return wait_for_output_until_;
  return FromProto(attempt().stop_time()) + FromProto(attempt().grace()) + kWaitForDeath;
}

}  // namespace muster
