// Runs one attempt on one host, whatever becomes of the agent and the controller.
//
//   PREPARING ──▶ PREPARED ──start──▶ RUNNING ──▶ STOPPING ──▶ FINISHED
//
// STOPPING follows, from any phase, a stop order, a fault, the end of the last rank, or three
// seconds without an order after a rank has failed. FINISHED follows the last descendant's death.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>

#include "absl/container/flat_hash_map.h"

#include "agent/keeper/channel/agent_channel.h"
#include "agent/keeper/channel/attempt_folder.h"
#include "agent/keeper/evidence/dump_folder.h"
#include "agent/keeper/evidence/inspector.h"
#include "agent/keeper/evidence/oom_watch.h"
#include "agent/keeper/evidence/usage_meter.h"
#include "agent/keeper/output/output.h"
#include "agent/keeper/output/spool_writer.h"
#include "agent/keeper/preparation/preparation.h"
#include "agent/keeper/runtime/errands.h"
#include "agent/keeper/runtime/teardown.h"
#include "common/os/event_loop.h"
#include "proto/keeper.pb.h"

namespace muster {

// Stops the loop once all is finished and the report is on disk, or failing that with an agent.
class Keeper {
 public:
  Keeper(EventLoop& loop, const AttemptFolder& folder, Fd listener, v1::Plan plan,
         Inheritance inheritance, Cgroup cgroup);

  // A thread of its own is stuck, and could still touch the keeper or its loop.
  bool has_stuck_thread() const { return errands_.any_unfinished(); }

 private:
  // The events. Each ends in Settle.
  void OnOrder(const v1::Order& order);
  void OnSignal(int signal);
  void OnTimeToStop();

  void OnPrepared(const std::optional<v1::Fault>& fault);
  void TakeUpload(const v1::UploadFetched& fetched);
  absl::Status StartRanks();
  void OnRankEnded(v1::RankReport& rank, int code, int signal);
  void AddEvidence(v1::RankReport& rank);
  std::string Shorten(std::string output) const;
  void MeasureUsage();
  void Inspect(const v1::InspectOrder& order);
  v1::RankView View(pid_t worker, uint32_t rank);
  v1::RankExit::StopReason StopReasonOf(int signal) const;

  // Returns whether any child is left.
  bool Reap();
  void Fail(const v1::Fault& fault);
  void FailHost(absl::string_view message);
  void Stop(absl::Duration grace, absl::Duration filter_grace);
  void BeginTeardown(absl::Duration grace, absl::Duration filter_grace);
  void LookAtRanks();
  void Advance(v1::AttemptReport::Phase phase);
  void Settle();
  void Finish();

  EventLoop& loop_;
  const AttemptFolder folder_;
  const Cgroup cgroup_;
  const v1::Plan plan_;
  const int32_t host_source_;
  const SteadyClock clock_;
  v1::AttemptReport report_;
  bool report_changed_ = false;
  bool spool_finished_ = false;

  // Indices into the report's ranks.
  absl::flat_hash_map<pid_t, int> live_ranks_;
  std::set<int> user_signals_;
  // When a rank last started or ended.
  absl::Time last_change_ = clock_.Now();
  // Null if the job has none.
  std::shared_ptr<const DumpFolder> dumps_;

  // Before the spool's thread starts.
  SignalWatcher signals_;
  AgentChannel agent_;
  SpoolWriter spool_;
  Output output_;
  Preparation preparation_;
  OomWatch oom_watch_;
  UsageMeter usage_meter_;
  Inspector inspector_;
  Teardown teardown_;
  Errands errands_;
  Event time_to_stop_;
};

}  // namespace muster
