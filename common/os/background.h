// Keeping calls that may block for ever, such as those to NFS or LDAP, off an event loop. Each call
// gets a thread of its own, so one that is stuck holds up no other.
#pragma once

#include <memory>
#include <thread>
#include <utility>

#include "common/os/event_loop.h"

namespace muster {

// Runs `work`, and then gives `then` its result on the loop, which must outlive the thread.
template <typename Work, typename Then>
void InBackground(EventLoop& loop, Work work, Then then) {
  std::thread([&loop, work = std::move(work), then = std::move(then)]() mutable {
    // A task must be copyable, and the result may not be.
    loop.Post([result = std::make_shared<decltype(work())>(work()), then = std::move(then)] {
      then(std::move(*result));
    });
  }).detach();
}

}  // namespace muster
