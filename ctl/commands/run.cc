#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>
#include <optional>
#include <ranges>
#include <thread>

#include "absl/strings/match.h"
#include "absl/synchronization/mutex.h"

#include "common/job/exit_codes.h"
#include "common/os/signals.h"
#include "ctl/client/jobs.h"
#include "ctl/client/start_progress.h"
#include "ctl/commands/commands.h"
#include "ctl/commands/submission.h"
#include "ctl/logs/show_logs.h"
#include "ctl/up/rehearsal.h"
#include "ctl/view/job_report.h"
#include "ctl/view/job_table.h"

namespace muster {
namespace {

sigset_t Interrupts() {
  sigset_t interrupts;
  sigemptyset(&interrupts);
  sigaddset(&interrupts, SIGINT);
  sigaddset(&interrupts, SIGTERM);
  // Ctrl-C also ends the `tee` behind ctl, and the job must be cancelled all the same.
  sigaddset(&interrupts, SIGPIPE);
  return interrupts;
}

// A reader that leaves by itself, as `head` does, ends ctl and lets the job run on.
void AwaitFirstInterrupt() {
  const sigset_t interrupts = Interrupts();
  if (TEMP_FAILURE_RETRY(sigwaitinfo(&interrupts, nullptr)) != SIGPIPE) return;
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGTERM) == 0) _exit(ShellStatus(0, SIGPIPE));
}

// Only Ctrl-C counts after the first interrupt, since `timeout` sends its one SIGTERM twice.
void AwaitCtrlC() {
  const sigset_t interrupts = Interrupts();
  while (sigwaitinfo(&interrupts, nullptr) != SIGINT) {
  }
}

void Cancel(const ClientConfig& config, const JobSelection& jobs, bool now) {
  Client client(config);
  client.WaitOutRestarts();
  for (const uint64_t id : std::views::reverse(jobs.ids)) {
    const absl::Status sent = client.Call(rpc::kCancel, CancelOf(JobWithId(id), now)).status();
    if (!sent.ok()) Say("ctl: job ", id, " is not cancelled: ", sent.message());
  }
}

std::string NameOf(const JobSelection& jobs) {
  return jobs.several ? absl::StrCat("sweep ", jobs.ids.front(), "-", jobs.ids.back())
                      : absl::StrCat("job ", jobs.ids.front());
}

// A pager that reads no more must not hold up what follows.
void SayUnlessStuck(const std::string& message) {
  std::packaged_task<void()> say([message] { Say(message); });
  const std::future<void> said = say.get_future();
  std::thread(std::move(say)).detach();
  said.wait_for(std::chrono::milliseconds(250));
}

// Locked during the submit, so that no Ctrl-C can leave the job running.
struct Submitted {
  absl::Mutex mutex;
  JobSelection jobs ABSL_GUARDED_BY(mutex);

  JobSelection JobsOrExit() {
    const absl::MutexLock lock(&mutex);
    if (jobs.ids.empty()) _exit(kCancelExitCode);
    return jobs;
  }
};

// Handles interrupts on separate threads, since the main one may be stuck writing to a pager.
void CancelOnInterrupt(const ClientConfig& config, const std::shared_ptr<Submitted>& job) {
  std::thread([=] {
    AwaitFirstInterrupt();
    for (const bool now : {false, true}) {
      const JobSelection jobs = job->JobsOrExit();
      SayUnlessStuck(
          absl::StrCat(now ? "\nkilling " : "\ncancelling ", NameOf(jobs),
                       now ? "; Ctrl-C again stops waiting for it" : "; Ctrl-C again kills it"));
      std::thread(Cancel, config, jobs, now).detach();
      AwaitCtrlC();
    }
    _exit(kCancelExitCode);
  }).detach();
}

absl::StatusOr<JobSelection> Submit(Client& client, const Submission& submission,
                                    v1::JobSpec& spec) {
  const auto job = std::make_shared<Submitted>();
  CancelOnInterrupt(client.config(), job);
  RETURN_IF_ERROR(submission.Upload(client, spec));
  const absl::MutexLock lock(&job->mutex);
  ASSIGN_OR_RETURN(job->jobs, SubmitJob(client, spec));
  return job->jobs;
}

// Most warnings also go into a host's log when they arise, and the last report need not repeat
// those.
void DropWarningsShown(const std::string& notes, v1::JobStatus& job) {
  auto& warnings = *job.mutable_warnings();
  const auto shown = [&](const std::string& warning) { return absl::StrContains(notes, warning); };
  warnings.erase(std::ranges::remove_if(warnings, shown).begin(), warnings.end());
}

ExitStatus FollowJob(Client& client, uint64_t id, LogQuery query, bool logs_are_kept) {
  std::string notes_shown;
  query.notes_shown = &notes_shown;
  const StartProgress progress(client.config(), JobWithId(id));

  ASSIGN_OR_RETURN(
      const v1::JobStatus placed,
      WaitUntil(client, JobWithId(id), [](const auto& job) { return job.attempt() > 0; }));
  if (placed.attempt() > 0) {
    RETURN_IF_ERROR(Annotate(FollowAttempts(client, placed, query, /*first_attempt=*/1),
                             "no longer following job ", id));
  }
  ASSIGN_OR_RETURN(v1::JobStatus ended, WaitForEnd(client, JobWithId(id)));
  DropWarningsShown(notes_shown, ended);
  PrintToStderr(ReportOn(ended, Painter(STDERR_FILENO)) + (logs_are_kept ? LogHint(ended) : ""));
  // Under --local the cluster is removed next, so wait for the notify command to finish first.
  if (!logs_are_kept && ended.notify_job_id() != 0) {
    ASSIGN_OR_RETURN(const v1::JobStatus notice,
                     WaitForEnd(client, JobWithId(ended.notify_job_id())));
    if (notice.exit_code() != 0) Warn("notify failed: " + notice.cause().last_output());
  }
  return ended.exit_code();
}

// A sweep's jobs are shown one after another, while later ones may already run.
ExitStatus FollowJobs(Client& client, const JobSelection& jobs, LogQuery query,
                      bool logs_are_kept) {
  Say(NameOf(jobs), " submitted");
  if (!jobs.several) return FollowJob(client, jobs.ids[0], query, logs_are_kept);
  const std::string folder = query.folder;
  int first_failure = 0;
  for (const uint64_t id : jobs.ids) {
    if (!folder.empty()) {
      query.folder = absl::StrCat(folder, "/job-", id);
      RETURN_IF_ERROR(PrepareLogFolder(query.folder));
    }
    Say("following job ", id);
    ASSIGN_OR_RETURN(const int exit_code, FollowJob(client, id, query, logs_are_kept));
    if (first_failure == 0) first_failure = exit_code;
  }
  ASSIGN_OR_RETURN(const std::vector<v1::JobStatus> ended, GetJobs(client, jobs));
  PrintToStderr("\n" + ViewJobs(ended));
  return first_failure;
}

}  // namespace

ExitStatus RunCommand(Flags& flags, const Arguments& arguments) {
  Submission submission;
  bool local = false;
  bool dry_run = false;
  LogQuery query{.follow = true};
  flags.AddSwitch("--local", local, "Rehearse the job on a private cluster on this machine");
  flags.AddSwitch("--dry-run", dry_run, kDryRunHelp);
  flags.Add("--log-dir", "DIR", Into(query.folder), "Also write one file a rank there");
  flags.AddSwitch("-t,--timestamps", query.lines.timestamps, "Start each line with its time");
  if (const auto exit_code = submission.Parse(flags, arguments)) return *exit_code;

  ASSIGN_OR_RETURN(v1::JobSpec spec, submission.Load());
  if (!query.folder.empty() && !dry_run) RETURN_IF_ERROR(PrepareLogFolder(query.folder));
  // Block interrupts before any thread starts, so that only CancelOnInterrupt's receives them.
  const sigset_t interrupts = Interrupts();
  pthread_sigmask(SIG_BLOCK, &interrupts, nullptr);
  std::optional<Rehearsal> rehearsal;
  if (local) {
    ASSIGN_OR_RETURN(rehearsal, Rehearsal::Start(spec));
  }
  ASSIGN_OR_RETURN(Client client, rehearsal ? Client(rehearsal->config()) : Client::Open());
  const auto run = [&]() -> ExitStatus {
    ASSIGN_OR_RETURN(const JobSelection jobs, Submit(client, submission, spec));
    return FollowJobs(client, jobs, query, /*logs_are_kept=*/!local);
  };
  ExitStatus exit_status = dry_run ? DryRun(client, spec) : run();
  if (rehearsal) rehearsal->End();
  return exit_status;
}

}  // namespace muster
