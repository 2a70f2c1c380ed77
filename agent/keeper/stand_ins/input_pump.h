// Copies a stand-in's standard input to its remote commands, as fast as the slowest takes it.
#pragma once

#include <vector>

#include "agent/keeper/stand_ins/remote_command.h"
#include "common/os/event_loop.h"

namespace muster {

class InputPump {
 public:
  explicit InputPump(EventLoop& loop) : readable_(loop, [this] { Pump(); }) {}

  // Add every command before the first Pump. They must live as long as the loop runs.
  void Add(RemoteCommand& command) { commands_.push_back(&command); }
  // Call this to begin, and whenever a command has taken input.
  void Pump();

 private:
  std::vector<RemoteCommand*> commands_;
  Event readable_;
};

}  // namespace muster
