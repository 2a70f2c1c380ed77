// Tasks that are the server's own children.
#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <map>

#include "absl/container/flat_hash_set.h"

#include "agent/keeper/stand_ins/tasks.h"
#include "common/os/environment.h"
#include "common/os/event_loop.h"

namespace muster {

class ForkedTasks : public Tasks {
 public:
  // `on_input_taken` runs when all tasks have taken, or have refused, so many more bytes.
  ForkedTasks(EventLoop& loop, Handlers handlers, std::function<void(size_t)> on_input_taken);

  absl::Status Start(const v1::SessionCommand& command, const Environment& shared);

  void Signal(int signal) override;
  void PauseOutput(bool paused) override;
  // Call this on SIGCHLD.
  void Reap();

  // Each task gets all the input.
  void AddInput(const std::string& data);
  void EndInput();
  void CloseStream(uint32_t stream);

 private:
  struct OutputPipe {
    OutputPipe(ForkedTasks& owner, Fd end, uint32_t of_task, uint32_t number);
    Fd fd;
    uint32_t task;
    uint32_t stream;
    Event readable;
  };
  struct InputSocket {
    InputSocket(ForkedTasks& owner, Fd end);
    Fd fd;
    // How much of `input_` it has been given.
    size_t written = 0;
    Event writable;
  };

  // Makes a task's pipes and socket, and returns the task's ends by their numbers.
  absl::StatusOr<std::map<int, Fd>> Connect(const v1::SessionCommand& command, uint32_t task);
  void ReadOutput(OutputPipe& pipe);
  void WriteInput();
  void StopNewChildren();
  void EndIfDone();

  EventLoop& loop_;
  Handlers handlers_;
  std::function<void(size_t)> on_input_taken_;
  std::map<pid_t, uint32_t> running_;
  std::deque<OutputPipe> outputs_;
  std::deque<InputSocket> inputs_;
  // What some task has yet to take.
  std::string input_;
  bool input_ended_ = false;
  // While this is set, the command ends only when all that it started has.
  int stop_signal_ = 0;
  absl::flat_hash_set<pid_t> signalled_;
  Event filter_patience_;
  bool is_step_ = false;
  bool paused_ = false;
};

}  // namespace muster
