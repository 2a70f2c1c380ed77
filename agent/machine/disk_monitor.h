// Tells the controller when the state folder has no room for a job's output or does not answer, so
// that jobs go elsewhere or wait, and do not fail here one after another.
#pragma once

#include <string>

#include "agent/attempts/attempts.h"
#include "common/os/event_loop.h"

namespace muster {

// It belongs to its loop, and must not be destroyed.
class DiskMonitor {
 public:
  // Takes the first look at once, so that the result is in the host's first hello.
  DiskMonitor(EventLoop& loop, std::string folder, Machine& machine);

 private:
  void Look();
  void Report(const std::string& trouble);

  EventLoop& loop_;
  const std::string folder_;
  Machine& machine_;
  std::string reported_;
  Event next_look_;
  Event overdue_;
};

}  // namespace muster
