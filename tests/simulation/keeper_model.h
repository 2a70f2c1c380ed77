// Stands in for muster-keeper and its processes, which are all I/O. It follows
// agent/keeper/runtime/keeper.h.
#pragma once

#include <functional>
#include <string>

#include "proto/agent.pb.h"
#include "tests/simulation/ledger.h"

namespace muster::simulation {

class KeeperModel {
 public:
  // `on_report` runs whenever there is news, the last time with FINISHED.
  KeeperModel(Scheduler& scheduler, Ledger& ledger, std::string attempt_id,
              v1::Assignment assignment, std::function<void()> on_report);

  void OnOrder(const v1::Order& order);
  v1::Inspection Inspect(const v1::InspectOrder& order) const;

  // The ranks die with it. What they left holds the GPUs until ReleaseGpus.
  void Kill();
  void ReleaseGpus();

  bool alive() const { return alive_; }
  const v1::AttemptReport& report() const { return report_; }

 private:
  void OnSetupEnded();
  void StartRanks();
  void OnRankDone(int index);
  void EndRank(int index, int code, v1::RankExit::StopReason reason);
  void Stop(absl::Duration grace);
  void KillRanks(v1::RankExit::StopReason reason);
  void Finish();
  void Advance(v1::AttemptReport::Phase phase);

  Scheduler& scheduler_;
  Ledger& ledger_;
  const std::string id_;
  const v1::Assignment assignment_;
  const Script script_;
  AttemptTruth& truth_;
  const std::function<void()> on_report_;
  Lifetime events_;
  v1::AttemptReport report_;
  bool alive_ = true;
  bool stuck_ = false;
  absl::Time started_at_ = scheduler_.now();
  int live_ranks_ = 0;
};

}  // namespace muster::simulation
