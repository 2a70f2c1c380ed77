// Tells the controller when the state folder has no room for a job's output, so that jobs go
// elsewhere or wait, and do not fail here one after another.
#pragma once

#include <string>

#include "agent/attempts/attempts.h"
#include "common/os/event_loop.h"

namespace muster {

class DiskMonitor {
 public:
  // Takes the first look at once, so that the result is in the host's first hello.
  DiskMonitor(EventLoop& loop, std::string folder, Machine& machine);

 private:
  void Look();

  const std::string folder_;
  Machine& machine_;
  std::string reported_;
  Event next_look_;
};

}  // namespace muster
