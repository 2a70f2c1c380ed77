// One job's life. It takes events and the time, and gives orders. It knows only its own hosts.
//
//   QUEUED ──▶ PREPARING ──────────────────────────▶ RUNNING ──▶ SUCCEEDED
//   │  ▲       find a port, prepare all, start all      │
//   │  │           └──────────────▶ STOPPING ◀──────────┘
//   │  └───────── restart ──────────────┤
//   └──▶ CANCELLED ◀────────────────────┴──▶ FAILED
//
// An attempt ends once each host has reported its processes gone and its output delivered, or has
// been given up on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

#include "controller/blame/verdict.h"
#include "controller/cluster/effects.h"
#include "controller/cluster/hang_watch.h"
#include "proto/records.pb.h"

namespace muster {

class Job {
 public:
  // From a new record or a stored one. Orders are added to `orders`, which must outlive it.
  Job(v1::JobRecord record, absl::Duration hang_warning, std::vector<HostOrder>& orders);

  // Its record came from a backup. One that no host had been asked to prepare ends here.
  void OnRestored(absl::Time now);

  // Only for a job that is queued.
  void Place(v1::AttemptRecord attempt, absl::Time now);

  // The events of a job that is placed. Each may be repeated, or come too late to matter.
  void OnPort(const v1::PortReport& port, absl::Time now);
  void OnReport(int machine_rank, const v1::AttemptReport& report, absl::Time now);
  void OnInspection(int machine_rank, const v1::Inspection& inspection, absl::Time now);
  void OnGpuEvent(int machine_rank, const v1::GpuEvent& event);
  // The host has connected, and has no trace of the attempt.
  void OnMissing(int machine_rank, absl::Time now);
  void OnHostLost(int machine_rank, absl::Time now);

  // Sends the host whichever order it has yet to act on.
  void Remind(int machine_rank);
  void Signal(int signal);
  // Puts a warning in the status and in that host's log, unless it has been given before.
  void Warn(int machine_rank, const std::string& warning);

  void Cancel(const std::string& by, bool skip_grace, absl::Time now);
  void OnTime(absl::Time now);

  // When OnTime next has something to do.
  absl::Time NextDeadline() const;

  // What has happened since this was last asked.
  struct News {
    // The record has changed in a way worth storing.
    bool changed = false;
    bool attempt_ended = false;
  };
  News TakeNews() { return std::exchange(news_, {}); }

  void set_notify_job_id(uint64_t id) { record_.set_notify_job_id(id); }
  // Once it has ended, and any notice has been made.
  void DropSecrets();

  const v1::JobRecord& record() const { return record_; }
  // The latest.
  const v1::AttemptRecord& attempt() const { return *record_.attempts().rbegin(); }
  // Whether that attempt is under way.
  bool placed() const { return record_.state() != v1::JobStatus::QUEUED && !ended(); }
  bool ended() const;

 private:
  // How many shares have got how far.
  struct Tally {
    int prepared = 0;
    int started = 0;
    // These two include the abandoned.
    int gone = 0;
    int settled = 0;

    void Add(const v1::AssignmentRecord& assignment, int sign);
  };

  // What is known of the attempt under way, and is not stored.
  struct Progress {
    Tally tally;
    bool has_symptom = false;
    bool has_culprit = false;
    absl::Time wait_for_cause_until = absl::InfiniteFuture();
    absl::Time wait_for_output_until = absl::InfiniteFuture();
    std::optional<HangWatch> hang_watch;
  };

  v1::AttemptRecord& mutable_attempt() { return *record_.mutable_attempts()->rbegin(); }
  v1::Order& NewOrder(int machine_rank);
  void RemindAll();
  void Abandon(int machine_rank);
  // Blames the host if it has ranks left, and stops waiting for it.
  void GiveUpOn(int machine_rank, v1::Cause::Kind kind, const std::string& why, absl::Time now);

  // Returns whether it is the first that is more than a complaint about a peer.
  bool NoteFailure(const v1::RankReport& rank, absl::Time now);
  // Stops the attempt for a reason that is no rank's end.
  void StopFor(const Verdict& verdict, absl::Time now);
  void Stop(absl::Duration grace, absl::Time now);
  void SetCause(const Verdict& verdict);
  void Judge();

  void WatchForHang(absl::Time last_activity);
  void AskAboutSilence(absl::Time now);
  void TimeOutPreparing(absl::Time now);
  Verdict TimeoutVerdict() const;

  void Advance(absl::Time now);
  void EndAttempt(absl::Time now);
  void End(const Verdict& verdict, absl::Time now);
  void SetState(v1::JobStatus::State state);

  bool all_gone() const { return progress_.tally.gone == attempt().assignments_size(); }
  absl::Time PrepareDeadline() const;
  absl::Time Timeout() const;
  absl::Time RunDeadline() const;
  absl::Time HangDeadline() const;
  absl::Time GiveUpDeadline() const;

  v1::JobRecord record_;
  const absl::Duration hang_warning_;
  std::vector<HostOrder>& orders_;
  News news_;
  Progress progress_;
};

// Whether all of the share's processes are known to be gone.
bool IsFinished(const v1::AssignmentRecord& assignment);

}  // namespace muster
