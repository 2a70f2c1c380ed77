// One job's life. It takes events and the time, and gives orders. It knows only its own hosts.
//
//   QUEUED ──▶ PREPARING ──────────────────────────▶ RUNNING ──▶ SUCCEEDED
//     │        find a port, prepare all, start all      │
//     │           └──────────────▶ STOPPING ◀───────────┘
//     └──▶ CANCELLED ◀────────────────┴──▶ FAILED
//
// It ends once each host has reported its processes gone and its output delivered, or has been
// given up on.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"

#include "controller/cluster/effects.h"
#include "controller/cluster/verdict.h"
#include "proto/records.pb.h"

namespace muster {

class Job {
 public:
  // From a new record or a stored one. Orders are added to `orders`, which must outlive it.
  Job(v1::JobRecord record, std::vector<HostOrder>& orders);

  // Its record came from a backup. One that no host had been asked to prepare ends here.
  void OnRestored(absl::Time now);

  // Only for a job that is queued.
  void Place(v1::AttemptRecord attempt, absl::Time now);

  // The events of a job that has been placed. Each may be repeated, or come too late to matter.
  void OnPort(const v1::PortReport& port, absl::Time now);
  void OnReport(int machine_rank, const v1::AttemptReport& report, absl::Time now);
  // The host has connected, and has no trace of the attempt.
  void OnMissing(int machine_rank, absl::Time now);
  void OnHostLost(int machine_rank, absl::Time now);
  void OnTime(absl::Time now);
  // Sends the host whichever order it has yet to act on.
  void Remind(int machine_rank);
  void Signal(int signal);

  void Cancel(const std::string& by, bool skip_grace, absl::Time now);

  // When OnTime next has something to do.
  absl::Time NextDeadline() const;
  // Whether the record has changed in a way worth storing, since this was last asked.
  bool TakeChanged();

  const v1::JobRecord& record() const { return record_; }
  const v1::AttemptRecord& attempt() const { return *record_.attempts().rbegin(); }
  bool placed() const { return !record_.attempts().empty(); }
  bool ended() const;

 private:
  // How many shares have got how far.
  struct Tally {
    int prepared = 0;
    int started = 0;
    // These two include the abandoned.
    int gone = 0;
    int settled = 0;

    void Add(const v1::Share& share, int sign);
  };

  v1::AttemptRecord& mutable_attempt() { return *record_.mutable_attempts()->rbegin(); }
  v1::Order& NewOrder(int machine_rank);
  void RemindAll();
  void Abandon(int machine_rank);
  // Blames the host if it has ranks left, and stops waiting for it.
  void GiveUpOn(int machine_rank, v1::Cause::Kind kind, const std::string& why, absl::Time now);
  void Weigh(const v1::Share& share, const v1::AttemptReport& report, absl::Time now);
  void Consider(const Verdict& verdict, absl::Time now);
  void Stop(absl::Duration grace, absl::Time now);
  void Advance(absl::Time now);
  void End(absl::Time now);
  void SetState(v1::JobStatus::State state);

  bool all_gone() const { return tally_.gone == attempt().shares_size(); }
  absl::Time PrepareDeadline() const;
  absl::Time RunDeadline() const;
  absl::Time GiveUpDeadline() const;

  v1::JobRecord record_;
  std::vector<HostOrder>& orders_;
  bool changed_ = false;
  Tally tally_;
  Verdict verdict_;
  absl::Time wait_for_cause_until_ = absl::InfiniteFuture();
  absl::Time wait_for_output_until_ = absl::InfiniteFuture();
};

// Whether all of the share's processes are known to be gone.
bool IsFinished(const v1::Share& share);

}  // namespace muster
