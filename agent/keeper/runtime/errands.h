// The keeper's work on file systems that may hang, such as a $TMPDIR on NFS. It runs in the
// background, so it can hold up a report for a moment but never a signal.
#pragma once

#include <functional>
#include <utility>

#include "common/os/background.h"
#include "common/os/event_loop.h"

namespace muster {

class Errands {
 public:
  // `on_progress` runs after each errand, and when the errands have taken too long to wait for.
  Errands(EventLoop& loop, const std::function<void()>& on_progress)
      : loop_(loop), on_progress_(on_progress), patience_(loop, on_progress) {}

  template <typename Work, typename Then>
  void Run(Work work, Then then) {
    if (unfinished_++ == 0) patience_.After(kPatience);
    InBackground(loop_, std::move(work), [this, then = std::move(then)](auto&& result) {
      if (--unfinished_ == 0) patience_.Cancel();
      then(std::forward<decltype(result)>(result));
      on_progress_();
    });
  }

  bool worth_waiting_for() const { return patience_.pending(); }
  bool any_unfinished() const { return unfinished_ > 0; }

 private:
  static constexpr absl::Duration kPatience = absl::Seconds(2);

  EventLoop& loop_;
  const std::function<void()> on_progress_;
  int unfinished_ = 0;
  Event patience_;
};

}  // namespace muster
