#include "agent/keeper/stand_ins/session_server.h"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "absl/strings/str_replace.h"

#include "agent/keeper/stand_ins/carried_limits.h"
#include "agent/keeper/stand_ins/carried_variables.h"
#include "agent/keeper/stand_ins/forked_tasks.h"
#include "agent/keeper/stand_ins/rank_tasks.h"
#include "agent/keeper/stand_ins/session.h"
#include "common/base/status.h"
#include "common/base/times.h"
#include "common/os/descriptors.h"
#include "common/os/files.h"
#include "common/os/signals.h"

namespace muster {
namespace {

constexpr int kSessionFd = 3;
constexpr int kCannotRun = 255;

// When the job is stopped, both this host's keeper and srun send the signal. A task that saves a
// checkpoint on the first must not be interrupted by the second.
constexpr absl::Duration kSameSignalWithin = absl::Seconds(2);

class Server {
 public:
  explicit Server(EventLoop& loop)
      : loop_(loop),
        signals_(loop, {SIGCHLD, SIGPIPE, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
                 [this](int signal) { OnOwnSignal(signal); }),
        session_(loop, KeeperConnection(Fd(kSessionFd)), 0,
                 {.on_message = [this](const std::string& message) { OnMessage(message); },
                  .on_progress = [this] { OnProgress(); },
                  .on_closed = [this](const absl::Status&) { OnStandInGone(); }}) {}

  int status() const { return status_; }

 private:
  Tasks::Handlers TaskHandlers() {
    return {.on_output = [this](v1::TaskOutput output) { OnOutput(std::move(output)); },
            .on_exit = [this](uint32_t task, int code, int signal) { OnExit(task, code, signal); },
            .on_end = [this](const absl::Status& status) { OnEnd(status); }};
  }

  void OnMessage(const std::string& bytes) {
    v1::ToServer message;
    if (!message.ParseFromString(bytes)) {
      OnEnd(Invalid("cannot read the stand-in's message"));
    } else if (message.has_run()) {
      Run(message.run());
    } else if (message.has_signal()) {
      Signal(message.signal());
    } else if (forked_ && message.has_input()) {
      forked_->AddInput(message.input());
    } else if (forked_ && message.has_end_of_input()) {
      forked_->EndInput();
    } else if (forked_ && message.has_close_stream()) {
      forked_->CloseStream(message.close_stream());
    }
  }

  void Run(const v1::SessionCommand& command) {
    if (ended_) return;
    if (tasks_ != nullptr || command.argv().empty() || command.tasks().empty()) {
      OnEnd(Invalid("the stand-in's command makes no sense"));
      return;
    }
    command_ = command;
    AdoptSoftLimits(command.step().limits());
    const Environment own = CurrentEnvironment();
    if (!command.folder_in_workdir().empty()) {
      command_.set_folder(AbsolutePath(command.folder_in_workdir(), ValueOf(own, "PWD")));
    }
    shared_ = SharedVariables(own, command);
    for (std::string& word : *command_.mutable_argv()) {
      absl::StrReplaceAll({{command.hook(), ValueOf(shared_, "MUSTER_HOOK")}}, &word);
    }
    v1::ToStandIn message;
    message.set_started(true);
    session_.Send(message);
    if (command.step().hosts_of_ranks() == 0) {
      Fork();
      return;
    }
    tasks_ = &ranks_.emplace(loop_, command_, shared_, TaskHandlers(), [this] { Fork(); });
    if (const absl::Status status = ranks_->Start(); !status.ok()) OnEnd(status);
  }

  void Fork() {
    tasks_ = &forked_.emplace(loop_, TaskHandlers(), [this](size_t count) {
      v1::ToStandIn message;
      message.set_input_taken(count);
      session_.Send(message);
    });
    if (const absl::Status status = forked_->Start(command_, shared_); !status.ok()) OnEnd(status);
  }

  void OnOutput(v1::TaskOutput output) {
    // The keeper drops from the host's log what a launcher says is already in its ranks' logs.
    if (!output.logged() && (session_.carries_ranks() || !session_.is_open())) {
      WritePatiently(static_cast<int>(output.stream()), output.data()).IgnoreError();
      output.set_logged(true);
    }
    v1::ToStandIn message;
    *message.mutable_output() = std::move(output);
    session_.Send(message);
    tasks_->PauseOutput(!session_.has_room());
  }

  void OnExit(uint32_t task, int code, int signal) {
    status_ = std::max(status_, ShellStatus(code, signal));
    v1::ToStandIn message;
    message.mutable_exited()->set_task(task);
    message.mutable_exited()->set_code(code);
    message.mutable_exited()->set_signal(signal);
    session_.Send(message);
  }

  void OnEnd(const absl::Status& status) {
    if (std::exchange(ended_, true)) return;
    if (!status.ok()) status_ = kCannotRun;
    v1::ToStandIn message;
    message.set_ended(std::string(status.message()));
    session_.Send(message);
    OnProgress();
  }

  void OnProgress() {
    if (tasks_ != nullptr) tasks_->PauseOutput(!session_.has_room());
    if (ended_ && (!session_.is_open() || session_.all_acknowledged())) loop_.Stop();
  }

  void OnStandInGone() {
    if (tasks_ == nullptr) ended_ = true;
    if (forked_) forked_->EndInput();
    if (command_.has_step()) Signal(SIGKILL);
    OnProgress();
  }

  void OnOwnSignal(int signal) {
    if (signal == SIGPIPE) return;
    if (signal == SIGCHLD) {
      if (forked_) forked_->Reap();
      return;
    }
    if (signal == SIGTERM || signal == SIGINT) session_.StopWaitingForAbsentPeer();
    if (tasks_ == nullptr) {
      OnEnd(absl::CancelledError(absl::StrCat("the session got ", SignalName(signal))));
    } else if (forked_) {
      // The keeper signals ranks itself.
      Signal(signal);
    }
  }

  void Signal(int signal) {
    if (tasks_ == nullptr || ended_) return;
    const absl::Time now = clock_.Now();
    if (signal == last_signal_ && now - last_signal_time_ < kSameSignalWithin) return;
    last_signal_ = signal;
    last_signal_time_ = now;
    tasks_->Signal(signal);
  }

  EventLoop& loop_;
  SteadyClock clock_;
  SignalWatcher signals_;
  Session session_;
  v1::SessionCommand command_;
  Environment shared_;
  std::optional<RankTasks> ranks_;
  std::optional<ForkedTasks> forked_;
  // Whichever of those two was made last.
  Tasks* tasks_ = nullptr;
  int last_signal_ = 0;
  absl::Time last_signal_time_;
  int status_ = 0;
  bool ended_ = false;
};

}  // namespace

int ServeSession() {
  if (fcntl(kSessionFd, F_SETFD, FD_CLOEXEC) != 0) {
    WritePatiently(2, "muster-keeper: only a job's keeper starts a session\n").IgnoreError();
    return kCannotRun;
  }
  EventLoop loop;
  Server server(loop);
  loop.Run();
  return server.status();
}

}  // namespace muster
