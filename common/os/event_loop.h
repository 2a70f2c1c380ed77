// A thread's event loop, on libevent. Every callback runs on the thread that calls Run.
#pragma once

#include <functional>
#include <initializer_list>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

#include "common/os/fd.h"

struct event;
struct event_base;

namespace muster {

class EventLoop {
 public:
  using Task = std::function<void()>;

  EventLoop();
  EventLoop(const EventLoop&) = delete;
  EventLoop& operator=(const EventLoop&) = delete;
  ~EventLoop();

  void Run();
  // Runs the loop on a new thread for the rest of the process's life.
  void RunInBackground();

  // These two may be called from any thread. Tasks run in the order posted.
  void Post(Task task);
  void Stop();

  // For the rest of libevent.
  event_base* base() const { return base_; }

 private:
  void RunPosted();

  event_base* base_;
  event* wake_;
  absl::Mutex mutex_;
  std::vector<Task> posted_ ABSL_GUARDED_BY(mutex_);
};

// Calls a function when a descriptor is ready or a time has passed. Destroying it cancels that,
// even from within the function.
class Event {
 public:
  Event(EventLoop& loop, EventLoop::Task callback);
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  // Each of these replaces what was asked for before. Only After fires just once.
  void WhenReadable(int fd);
  void WhenWritable(int fd);
  void After(absl::Duration delay);
  void Cancel();

  bool pending() const;

 private:
  void Assign(int fd, int kinds);

  EventLoop& loop_;
  std::shared_ptr<EventLoop::Task> callback_;
  event* event_;
};

// Delivers signals to a loop. Make it before any thread, so that all threads have them blocked.
class SignalWatcher {
 public:
  SignalWatcher(EventLoop& loop, std::initializer_list<int> signals,
                std::function<void(int)> callback);

 private:
  Fd fd_;
  Event readable_;
};

}  // namespace muster
