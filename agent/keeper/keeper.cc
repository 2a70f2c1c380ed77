#include "agent/keeper/keeper.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <utility>

#include "absl/strings/ascii.h"

#include "agent/keeper/process_tree.h"
#include "common/signals.h"
#include "common/status.h"
#include "common/text.h"
#include "common/times.h"

namespace muster {
namespace {

using Report = v1::AttemptReport;

// Longer than the controller waits for a failure's cause to show.
constexpr absl::Duration kWaitForOrder = absl::Seconds(3);
// Lets a `tee` or the like write its last lines once the ranks are gone.
constexpr absl::Duration kWaitForStragglers = absl::Milliseconds(250);

}  // namespace

Keeper::Keeper(EventLoop& loop, const AttemptFolder& folder, Fd listener, v1::Plan plan,
               Inheritance inheritance)
    : loop_(loop),
      plan_(std::move(plan)),
      host_source_(HostSource(plan_.machine_rank())),
      inheritance_(std::move(inheritance)),
      signals_(loop, {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGXFSZ},
               [this](int signal) { OnSignal(signal); }),
      agent_(
          loop, std::move(listener), report_, [this](const v1::Order& order) { OnOrder(order); },
          [this] {
            if (spool_finished_) loop_.Stop();
          }),
      spool_(folder, plan_.spool_limit_bytes(),
             {.on_progress =
                  [this] {
                    loop_.Post([this] {
                      output_.OnSpoolProgress();
                      agent_.AnnounceOutput();
                    });
                  },
              .on_finished =
                  [this](bool saved) {
                    loop_.Post([this, saved] {
                      spool_finished_ = true;
                      if (saved) loop_.Stop();
                      agent_.AnnounceOutput();
                    });
                  }}),
      output_(loop, spool_),
      teardown_(loop,
                [this](const std::vector<pid_t>& stuck) {
                  report_.mutable_survivors()->Assign(stuck.begin(), stuck.end());
                  agent_.AnnounceReport();
                }),
      time_to_stop_(loop, [this] { OnTimeToStop(); }) {
  for (const std::string& note : plan_.notes()) output_.Note(host_source_, note);
  FailIfError(StartNextStep());
  Settle();
}

void Keeper::OnOrder(const v1::Order& order) {
  if (order.has_start() && report_.phase() == Report::PREPARED) FailIfError(StartRanks());
  if (order.has_stop()) Stop(FromProto(order.stop().grace()));
  if (order.has_signal()) {
    user_signals_.insert(order.signal().signal());
    for (const auto& [pid, index] : live_ranks_) SignalChild(pid, order.signal().signal());
  }
  Settle();
}

void Keeper::OnSignal(int signal) {
  if ((signal == SIGTERM || signal == SIGINT) && report_.phase() < Report::STOPPING) {
    Fail(v1::Fault::HOST, absl::StrCat("muster-keeper was sent ", SignalName(signal),
                                       "; the host may be shutting down"));
  }
  Settle();
}

void Keeper::OnTimeToStop() {
  Stop(FromProto(plan_.failure_grace()));
  Settle();
}

absl::Status Keeper::StartNextStep() {
  ASSIGN_OR_RETURN(const Fd output, output_.AddPipe(host_source_, v1::LogChunk::STDOUT));
  if (step_number_ < plan_.steps_size()) {
    ASSIGN_OR_RETURN(
        step_, StartStep(plan_.steps(step_number_), plan_.account(), inheritance_, output.get()));
    return absl::OkStatus();
  }
  Inheritance as_for_ranks = inheritance_;
  as_for_ranks.env = RankEnvironment(inheritance_.env, plan_, v1::RankPlan());
  ASSIGN_OR_RETURN(const pid_t pid,
                   Spawn({.account = plan_.account(),
                          .inheritance = as_for_ranks,
                          .argv = {plan_.programs().begin(), plan_.programs().end()},
                          .descriptors = {{STDERR_FILENO, output.get()}},
                          .check_only = true}));
  step_ = RunningStep{.pid = pid};
  return absl::OkStatus();
}

void Keeper::OnStepEnded(int code, int signal) {
  const RunningStep ended = std::exchange(step_, std::nullopt).value_or(RunningStep());
  if (report_.phase() != Report::PREPARING) return;
  const bool succeeded = code == 0 && signal == 0;
  std::string tail = output_.TakeTail(host_source_);
  if (step_number_ == plan_.steps_size()) {
    if (succeeded) {
      Advance(Report::PREPARED);
    } else {
      Fail(v1::Fault::PREPARE, absl::StripAsciiWhitespace(tail));
    }
    return;
  }
  const v1::Step& step = plan_.steps(step_number_++);
  if (!succeeded) {
    Fail(v1::Fault::PREPARE, absl::StrCat(step.name(), " ", DescribeExit(code, signal)),
         std::move(tail));
    return;
  }
  if (step.inherited()) {
    absl::StatusOr<Inheritance> legacy = ReadLegacy(ended);
    if (!legacy.ok()) {
      Fail(v1::Fault::PREPARE, absl::StrCat(step.name(), " ", legacy.status().message()));
      return;
    }
    inheritance_ = *std::move(legacy);
  }
  FailIfError(StartNextStep());
}

absl::Status Keeper::StartRanks() {
  Advance(Report::RUNNING);
  Inheritance inheritance = inheritance_;
  for (const v1::RankPlan& rank : plan_.ranks()) {
    const auto source = static_cast<int32_t>(rank.rank());
    ASSIGN_OR_RETURN(const Fd out, output_.AddPipe(source, v1::LogChunk::STDOUT));
    ASSIGN_OR_RETURN(const Fd err, output_.AddPipe(source, v1::LogChunk::STDERR));
    inheritance.env = RankEnvironment(inheritance_.env, plan_, rank);
    ASSIGN_OR_RETURN(
        const pid_t pid,
        Spawn({.account = plan_.account(),
               .inheritance = inheritance,
               .argv = {rank.argv().begin(), rank.argv().end()},
               .descriptors = {{STDOUT_FILENO, out.get()}, {STDERR_FILENO, err.get()}}}));
    live_ranks_[pid] = report_.ranks_size();
    v1::RankReport& started = *report_.add_ranks();
    started.set_rank(rank.rank());
    started.set_pid(pid);
  }
  return absl::OkStatus();
}

void Keeper::OnRankEnded(v1::RankReport& rank, int code, int signal) {
  v1::RankExit& exit = *rank.mutable_exit();
  exit.set_code(code);
  exit.set_signal(signal);
  exit.set_push(PushBehind(signal));
  *exit.mutable_time() = ToProto(absl::Now());
  // Those that Muster stopped are reported together, at the end.
  if (exit.push() == v1::RankExit::STOP_SIGNAL || exit.push() == v1::RankExit::KILL) return;
  report_changed_ = true;
  if (code != 0 || signal != 0) {
    exit.set_last_output(output_.TakeTail(static_cast<int32_t>(rank.rank())));
    if (!time_to_stop_.pending()) time_to_stop_.After(kWaitForOrder);
  }
  if (live_ranks_.empty()) time_to_stop_.After(kWaitForStragglers);
}

v1::RankExit::Push Keeper::PushBehind(int signal) const {
  if (signal == SIGKILL && teardown_.killing()) return v1::RankExit::KILL;
  // A large process takes a while to die, so another's SIGKILL can show after the stop has begun.
  const bool foreign_kill = signal == SIGKILL && plan_.stop_signal() != SIGKILL;
  if (teardown_.begun() && !foreign_kill) return v1::RankExit::STOP_SIGNAL;
  return user_signals_.contains(signal) ? v1::RankExit::USER_SIGNAL : v1::RankExit::NONE;
}

bool Keeper::Reap() {
  while (true) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    if (pid <= 0) return pid == 0;
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (const auto rank = live_ranks_.extract(pid)) {
      OnRankEnded(*report_.mutable_ranks(rank.mapped()), code, signal);
    } else if (step_ && step_->pid == pid) {
      OnStepEnded(code, signal);
    } else if (signal == SIGKILL && teardown_.killing()) {
      report_.set_killed_leftovers(true);
    }
  }
}

void Keeper::Fail(v1::Fault::Kind kind, absl::string_view message, std::string last_output) {
  v1::Fault& fault = *report_.mutable_fault();
  fault.set_kind(kind);
  fault.set_message(Printable(message));
  fault.set_last_output(std::move(last_output));
  Advance(Report::STOPPING);
  teardown_.Begin(plan_.stop_signal(), FromProto(plan_.failure_grace()));
}

void Keeper::FailIfError(const absl::Status& status) {
  if (!status.ok()) Fail(v1::Fault::HOST, status.message());
}

void Keeper::Stop(absl::Duration grace) {
  if (report_.phase() == Report::FINISHED) return;
  // The controller knows, or will at the end: this alone is not worth a report.
  report_.set_phase(Report::STOPPING);
  Reap();  // Those already dead were not stopped.
  teardown_.Begin(plan_.stop_signal(), grace);
}

void Keeper::Advance(Report::Phase phase) {
  report_.set_phase(phase);
  report_changed_ = true;
}

void Keeper::Settle() {
  if (report_.phase() == Report::FINISHED) return;
  if (Reap()) {
    teardown_.Continue();
  } else if (report_.phase() >= Report::RUNNING) {
    Advance(Report::FINISHED);
    report_.clear_survivors();
    *report_.mutable_output_sizes() = output_.Finish();
    spool_.Finish(report_.SerializeAsString());
  }
  if (std::exchange(report_changed_, false)) agent_.AnnounceReport();
}

}  // namespace muster
