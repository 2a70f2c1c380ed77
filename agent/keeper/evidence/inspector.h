// Gets ranks' stacks from py-spy, or failing that what /proc says.
//
// py-spy runs as the job's user, from the job's PATH, and reads a rank's memory without pausing it.
#pragma once

#include <sys/types.h>

#include <functional>
#include <list>
#include <vector>

#include "agent/keeper/process/spawn.h"
#include "common/os/event_loop.h"
#include "common/os/fd.h"
#include "proto/report.pb.h"

namespace muster {

v1::RankView::State StateOf(pid_t process);

class Inspector {
 public:
  Inspector(EventLoop& loop, std::function<void(const v1::Inspection&)> on_done)
      : loop_(loop), on_done_(std::move(on_done)) {}

  // `workers` are the processes of the inspection's ranks, in order. `on_done` runs within ten
  // seconds.
  void AddStacks(v1::Inspection inspection, const std::vector<pid_t>& workers,
                 const v1::Account& account, const Inheritance& inheritance);

  // Returns whether the child was a py-spy that this class started.
  bool OnChildEnded(pid_t pid, int code);

 private:
  struct Spy {
    pid_t pid = 0;
    pid_t worker = 0;
    int index = 0;
    Fd out;
    Fd err;
  };
  struct Round {
    v1::Inspection inspection;
    std::list<Spy> spies;
    std::unique_ptr<Event> deadline;
  };

  void Finish(std::list<Round>::iterator round);

  EventLoop& loop_;
  const std::function<void(const v1::Inspection&)> on_done_;
  std::list<Round> rounds_;
};

}  // namespace muster
