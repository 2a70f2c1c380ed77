// The processes of a session's command. The server forks them, or has its keeper start them as
// ranks.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "absl/status/status.h"

#include "proto/session.pb.h"

namespace muster {

class Tasks {
 public:
  struct Handlers {
    // Gets only the streams that the command asks to have sent back.
    std::function<void(v1::TaskOutput)> on_output;
    std::function<void(uint32_t task, int code, int signal)> on_exit;
    // Every task has exited, and all output has been given. An error means that they could not run.
    std::function<void(const absl::Status&)> on_end;
  };

  virtual ~Tasks() = default;

  virtual void Signal(int signal) = 0;
  // While paused, no output is read, so tasks that write much come to wait.
  virtual void PauseOutput(bool paused) = 0;
};

}  // namespace muster
