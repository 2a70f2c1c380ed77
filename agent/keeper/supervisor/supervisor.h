// The keeper's decisions about one attempt on one host. It makes no system call and reads no clock:
// each event brings the time, and each effect goes through the Runtime.
//
//   PREPARING ──▶ PREPARED ──start──▶ RUNNING ──▶ STOPPING ──▶ FINISHED
//
// STOPPING follows, from any phase, a stop order, a fault, the end of the last rank, or three
// seconds without an order after a rank has failed. FINISHED follows the last descendant's death.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "agent/keeper/supervisor/runtime.h"
#include "agent/keeper/supervisor/teardown.h"

namespace muster {

// Use it from one thread. Orders may be repeated. The runtime and the plan must outlive it.
class Supervisor {
 public:
  Supervisor(Runtime& runtime, const v1::Plan& plan, absl::Time now);

  void OnOrder(const v1::Order& order, absl::Time now);
  // The preparation has ended, with no fault if the host is ready.
  void OnPrepared(const std::optional<v1::Fault>& fault, absl::Time now);
  // The keeper itself was sent a signal that asks it to end.
  void OnTerminated(absl::string_view signal_name, absl::Time now);
  // A child may have ended, file work has progressed, or the time given to WakeAt has come.
  void OnWake(absl::Time now);

  // These store the results of the runtime's file work. Call OnWake afterwards.
  void SetRecordedError(pid_t rank, const std::string& error);
  void SetDumpFolder(const std::string& path) { report_.set_dump_folder(path); }

  const v1::AttemptReport& report() const { return report_; }

 private:
  void StartRanks(const v1::RankLaunch& launch, absl::Time now);
  // Returns whether any child is left.
  bool Reap(absl::Time now);
  void OnRankEnded(v1::RankReport& rank, absl::Time now);
  v1::RankExit::StopReason StopReasonOf(int signal) const;
  void Fail(const v1::Fault& fault, absl::Time now);
  void StopWithoutOrder(absl::Time now);
  void Stop(absl::Duration grace, absl::Duration filter_grace, absl::Time now);
  void BeginTeardown(absl::Duration grace, absl::Duration filter_grace, absl::Time now);
  void Advance(v1::AttemptReport::Phase phase);
  void Finish();

  Runtime& runtime_;
  const v1::Plan& plan_;
  v1::AttemptReport report_;
  bool report_changed_ = false;
  // The values are indices into the report's ranks.
  std::map<pid_t, int> live_ranks_;
  std::set<int> user_signals_;
  // When a rank last started or ended.
  absl::Time last_change_;
  // When the keeper stops the job's processes without waiting any longer for an order.
  absl::Time stop_time_ = absl::InfiniteFuture();
  Teardown teardown_;
};

}  // namespace muster
