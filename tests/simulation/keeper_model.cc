#include "tests/simulation/keeper_model.h"

#include "common/base/times.h"

namespace muster::simulation {

using Report = v1::AttemptReport;

KeeperModel::KeeperModel(Scheduler& scheduler, Ledger& ledger, std::string attempt_id,
                         v1::Assignment assignment, std::function<void()> on_report)
    : scheduler_(scheduler),
      ledger_(ledger),
      id_(std::move(attempt_id)),
      assignment_(std::move(assignment)),
      script_(assignment_.spec().has_notice()
                  ? Script{.setup_time = absl::Seconds(1), .run_time = absl::Seconds(1)}
                  : ledger.scripts.at(assignment_.spec().name())),
      truth_(ledger.attempts[id_]),
      on_report_(std::move(on_report)),
      events_(scheduler) {
  const v1::JobHost& host = assignment_.host();
  truth_.job_name = assignment_.spec().name();
  truth_.number = assignment_.attempt_number();
  truth_.host_count = assignment_.host_count();
  truth_.world_size = assignment_.world_size();
  truth_.gpus_held[host.name()] = {host.gpu_ids().begin(), host.gpu_ids().end()};
  events_.After(scheduler.UpTo(script_.setup_time), [this] { OnSetupEnded(); });
}

void KeeperModel::OnOrder(const v1::Order& order) {
  if (!alive_ || stuck_) return;
  if (order.has_start() && report_.phase() == Report::PREPARED) StartRanks();
  if (order.has_stop()) Stop(FromProto(order.stop().grace()));
}

v1::Inspection KeeperModel::Inspect(const v1::InspectOrder& order) const {
  v1::Inspection inspection;
  inspection.set_attempt_id(id_);
  inspection.set_request_id(order.request_id());
  // Only rank 0's host writes, and it stops once any rank has failed.
  const bool writes = assignment_.host().machine_rank() == 0 || truth_.succeeded_ranks > 0;
  const absl::Time last = writes ? std::min(truth_.broken_at, scheduler_.now()) : started_at_;
  *inspection.mutable_quiet_for() = ToProto(scheduler_.now() - last);
  for (const v1::RankReport& rank : report_.ranks()) {
    if (order.stacks() && !rank.has_exit()) inspection.add_ranks()->set_rank(rank.rank());
  }
  return inspection;
}

void KeeperModel::Kill() {
  if (!std::exchange(alive_, false)) return;
  events_.End();
  truth_.running_ranks -= std::exchange(live_ranks_, 0);
  // Before the start, a host that has lost all trace of it may prepare again.
  report_.ranks().empty() ? ledger_.Excuse(truth_.job_name) : ledger_.Break(id_);
}

void KeeperModel::ReleaseGpus() { truth_.gpus_held.erase(assignment_.host().name()); }

void KeeperModel::OnSetupEnded() {
  if (report_.phase() != Report::PREPARING) return;
  if (std::cmp_equal(script_.setup_fails_on, assignment_.host().machine_rank()) &&
      truth_.number <= script_.bad_attempts) {
    ledger_.Break(id_);
    report_.mutable_fault()->set_message("setup failed");
    Finish();
    return;
  }
  truth_.prepared.insert(assignment_.host().name());
  Advance(Report::PREPARED);
}

void KeeperModel::StartRanks() {
  const v1::JobHost& host = assignment_.host();
  ledger_.OnRanksStarting(id_, host.name());
  started_at_ = scheduler_.now();
  for (int i = 0; std::cmp_less(i, host.rank_count()); ++i) {
    report_.add_ranks()->set_rank(host.first_rank() + i);
    ++live_ranks_;
    ++truth_.running_ranks;
    events_.After(script_.run_time + scheduler_.UpTo(script_.run_time),
                  [=, this] { OnRankDone(i); });
  }
  Advance(Report::RUNNING);
}

void KeeperModel::OnRankDone(int index) {
  if (report_.phase() != Report::RUNNING || truth_.broken_at <= scheduler_.now()) return;
  if (std::cmp_equal(script_.failing_rank, report_.ranks(index).rank()) &&
      truth_.number <= script_.bad_attempts) {
    ledger_.Break(id_);
    if (script_.hangs) return;
    EndRank(index, 1, v1::RankExit::NONE);
    events_.After(absl::Seconds(3),
                  [this] { Stop(FromProto(assignment_.spec().failure_grace())); });
  } else {
    ++truth_.succeeded_ranks;
    EndRank(index, 0, v1::RankExit::NONE);
  }
  live_ranks_ == 0 ? Finish() : on_report_();
}

void KeeperModel::EndRank(int index, int code, v1::RankExit::StopReason reason) {
  v1::RankExit& exit = *report_.mutable_ranks(index)->mutable_exit();
  exit.set_code(code);
  exit.set_stop_reason(reason);
  *exit.mutable_time() = ToProto(scheduler_.now());
  --live_ranks_;
  --truth_.running_ranks;
}

void KeeperModel::Stop(absl::Duration grace) {
  if (live_ranks_ > 0) ledger_.OnRanksStopping(id_);
  if (report_.phase() < Report::STOPPING && !script_.ignores_signals) {
    events_.After(scheduler_.UpTo(absl::Seconds(1)),
                  [this] { KillRanks(v1::RankExit::STOP_SIGNAL); });
  }
  report_.set_phase(Report::STOPPING);
  events_.After(grace, [this] { KillRanks(v1::RankExit::KILL); });
}

void KeeperModel::KillRanks(v1::RankExit::StopReason reason) {
  events_.End();
  if (live_ranks_ > 0) ledger_.Break(id_);
  for (int i = 0; i < report_.ranks_size(); ++i) {
    if (!report_.ranks(i).has_exit()) EndRank(i, 1, reason);
  }
  if (!scheduler_.OneIn(20)) {
    Finish();
    return;
  }
  // A process is stuck in the kernel, and a further stop changes nothing.
  stuck_ = true;
  events_.After(absl::Seconds(30), [this] {
    report_.add_survivors(77);
    on_report_();
  });
  events_.After(absl::Seconds(25) + scheduler_.UpTo(absl::Minutes(2)), [this] { Finish(); });
}

void KeeperModel::Finish() {
  events_.End();
  alive_ = false;
  ReleaseGpus();
  report_.clear_survivors();
  report_.mutable_output_sizes();
  Advance(Report::FINISHED);
}

void KeeperModel::Advance(Report::Phase phase) {
  report_.set_phase(phase);
  on_report_();
}

}  // namespace muster::simulation
