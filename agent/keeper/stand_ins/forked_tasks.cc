#include "agent/keeper/stand_ins/forked_tasks.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "agent/keeper/process/process_tree.h"
#include "agent/keeper/process/spawn.h"
#include "agent/keeper/stand_ins/carried_variables.h"
#include "common/base/status.h"
#include "common/os/descriptors.h"
#include "common/os/local_socket.h"

namespace muster {
namespace {

// Once nothing but readers of pipes is left of a signalled command, they have this long to end.
constexpr absl::Duration kTimeForFilters = absl::Seconds(5);

// As sshd does, this falls back to the root for a user who has no home on this host.
std::string FolderFor(const v1::SessionCommand& command, const Environment& env) {
  if (!command.folder().empty()) return command.folder();
  const std::string home = ValueOf(env, "HOME");
  return access(home.c_str(), X_OK) == 0 ? home : "/";
}

}  // namespace

ForkedTasks::OutputPipe::OutputPipe(ForkedTasks& owner, Fd end, uint32_t of_task, uint32_t number)
    : fd(std::move(end)),
      task(of_task),
      stream(number),
      readable(owner.loop_, [this, &owner] { owner.ReadOutput(*this); }) {
  readable.WhenReadable(fd.get());
}

ForkedTasks::InputSocket::InputSocket(ForkedTasks& owner, Fd end)
    : fd(std::move(end)), writable(owner.loop_, [&owner] { owner.WriteInput(); }) {}

ForkedTasks::ForkedTasks(EventLoop& loop, Handlers handlers,
                         std::function<void(size_t)> on_input_taken)
    : loop_(loop),
      handlers_(std::move(handlers)),
      on_input_taken_(std::move(on_input_taken)),
      filter_patience_(loop, [this] {
        SignalNewChildren(stop_signal_, signalled_, [](pid_t) { return false; });
      }) {}

absl::Status ForkedTasks::Start(const v1::SessionCommand& command, const Environment& shared) {
  is_step_ = command.has_step();
  if (is_step_ && prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
    return ErrnoError("cannot become a subreaper");
  }
  v1::Account account;
  account.set_uid(geteuid());
  Inheritance inheritance{.env = shared, .folder = FolderFor(command, shared)};
  // Otherwise the command is bash, which sets this itself, or one that asks for the job's own.
  if (!command.folder().empty()) inheritance.env["PWD"] = command.folder();
  if (command.has_umask()) inheritance.umask = command.umask();
  for (int task = 0; task < command.tasks_size(); ++task) {
    ASSIGN_OR_RETURN(const auto ends, Connect(command, task));
    SpawnRequest request{.account = account,
                         .inheritance = inheritance,
                         .own_env = TaskVariables(shared, command, task),
                         .argv = {command.argv().begin(), command.argv().end()}};
    for (const auto& [number, fd] : ends) request.descriptors[number] = fd.get();
    ASSIGN_OR_RETURN(const pid_t pid, Spawn(request));
    running_[pid] = task;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::map<int, Fd>> ForkedTasks::Connect(const v1::SessionCommand& command,
                                                       uint32_t task) {
  std::map<int, Fd> ends;
  if (command.has_input()) {
    // The keeper takes a process that reads a pipe for a filter of some other's output.
    ASSIGN_OR_RETURN(SocketPair pair, MakeSocketPair(SOCK_STREAM));
    inputs_.emplace_back(*this, std::move(pair.ours));
    ends[STDIN_FILENO] = std::move(pair.theirs);
  }
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    if (!(stream == STDOUT_FILENO ? command.returns_stdout() : command.returns_stderr())) continue;
    ASSIGN_OR_RETURN(Pipe pipe, MakePipe());
    outputs_.emplace_back(*this, std::move(pipe.read), task, stream);
    ends[stream] = std::move(pipe.write);
  }
  return ends;
}

void ForkedTasks::Signal(int signal) {
  if (signal == SIGKILL) {
    stop_signal_ = 0;
    KillDescendants();
  } else if (signal == SIGUSR1 || signal == SIGUSR2) {
    for (const auto& [pid, task] : running_) SignalDescendant(pid, signal);
  } else {
    // A shell dies at once, and its program must still get its time to save a checkpoint.
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (std::exchange(stop_signal_, signal) != signal) signalled_.clear();
    StopNewChildren();
  }
}

void ForkedTasks::StopNewChildren() {
  // A filter such as `tee` ends by itself, once it has passed on its program's last words.
  const auto is_filter = [](pid_t pid) { return !PipeOf(pid, STDIN_FILENO).empty(); };
  SignalNewChildren(stop_signal_, signalled_, is_filter);
  // One that stays is the program itself, as in `echo y | python serve.py`.
  if (!filter_patience_.pending() && std::ranges::all_of(ChildrenOf(getpid()), is_filter)) {
    filter_patience_.After(kTimeForFilters);
  }
}

void ForkedTasks::PauseOutput(bool paused) {
  if (std::exchange(paused_, paused) == paused) return;
  for (OutputPipe& pipe : outputs_) {
    pipe.readable.Cancel();
    if (!paused && pipe.fd.valid()) pipe.readable.WhenReadable(pipe.fd.get());
  }
}

void ForkedTasks::Reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    const auto task = running_.extract(pid);
    if (task.empty()) continue;
    handlers_.on_exit(task.mapped(), WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                      WIFSIGNALED(status) ? WTERMSIG(status) : 0);
  }
  if (stop_signal_ != 0) StopNewChildren();
  EndIfDone();
}

void ForkedTasks::AddInput(const std::string& data) {
  input_ += data;
  WriteInput();
}

void ForkedTasks::EndInput() {
  input_ended_ = true;
  WriteInput();
}

void ForkedTasks::CloseStream(uint32_t stream) {
  for (OutputPipe& pipe : outputs_) {
    if (pipe.stream != stream) continue;
    pipe.readable.Cancel();
    pipe.fd.Close();
  }
  EndIfDone();
}

void ForkedTasks::ReadOutput(OutputPipe& pipe) {
  std::optional<std::string> data = ReadSome(pipe.fd.get());
  if (!data) return;
  if (data->empty()) {
    pipe.readable.Cancel();
    pipe.fd.Close();
    EndIfDone();
    return;
  }
  v1::TaskOutput output;
  output.set_task(pipe.task);
  output.set_stream(pipe.stream);
  output.set_data(*std::move(data));
  handlers_.on_output(std::move(output));
}

void ForkedTasks::WriteInput() {
  size_t taken = input_.size();
  for (InputSocket& socket : inputs_) {
    if (!socket.fd.valid()) continue;
    socket.writable.Cancel();
    const ssize_t count = send(socket.fd.get(), input_.data() + socket.written,
                               input_.size() - socket.written, MSG_DONTWAIT | MSG_NOSIGNAL);
    const bool refused = count < 0 && errno != EAGAIN;
    if (count > 0) socket.written += count;
    if (refused || (input_ended_ && socket.written == input_.size())) {
      socket.fd.Close();
      continue;
    }
    if (socket.written < input_.size()) socket.writable.WhenWritable(socket.fd.get());
    taken = std::min(taken, socket.written);
  }
  if (taken == 0) return;
  input_.erase(0, taken);
  for (InputSocket& socket : inputs_) socket.written -= std::min(taken, socket.written);
  on_input_taken_(taken);
}

void ForkedTasks::EndIfDone() {
  if (!running_.empty() || !handlers_.on_end) return;
  if (stop_signal_ != 0 && !ChildrenOf(getpid()).empty()) return;
  // The death of what is killed here brings another SIGCHLD, and so another call.
  if (is_step_ && !KillDescendants().empty()) return;
  if (std::ranges::any_of(outputs_, [](const OutputPipe& pipe) { return pipe.fd.valid(); })) return;
  std::exchange(handlers_.on_end, nullptr)(absl::OkStatus());
}

}  // namespace muster
