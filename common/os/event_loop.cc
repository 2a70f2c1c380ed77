#include "common/os/event_loop.h"

#include <event2/event.h>
#include <event2/thread.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <utility>

namespace muster {
namespace {

// These fail only for want of memory or descriptors, and nothing can run without them.
void Require(bool worked) {
  if (worked) return;
  std::perror("muster: cannot set up an event loop");
  std::abort();
}

event_base* NewBase() {
  Require(evthread_use_pthreads() == 0);
  event_config* config = event_config_new();
  Require(config != nullptr);
  event_config_set_flag(config, EVENT_BASE_FLAG_IGNORE_ENV | EVENT_BASE_FLAG_NO_CACHE_TIME);
  event_base* base = event_base_new_with_config(config);
  event_config_free(config);
  Require(base != nullptr);
  return base;
}

void RunCallback(int /*fd*/, short /*kinds*/, void* stored) {
  // The copy keeps the function alive if it destroys its own Event.
  const auto callback = *static_cast<std::shared_ptr<EventLoop::Task>*>(stored);
  (*callback)();
}

}  // namespace

EventLoop::EventLoop()
    : base_(NewBase()),
      wake_(event_new(
          base_, -1, 0, [](int, short, void* loop) { static_cast<EventLoop*>(loop)->RunPosted(); },
          this)) {
  Require(wake_ != nullptr);
}

EventLoop::~EventLoop() {
  event_free(wake_);
  event_base_free(base_);
}

void EventLoop::Run() { event_base_loop(base_, EVLOOP_NO_EXIT_ON_EMPTY); }

void EventLoop::RunInBackground() {
  std::thread([this] { Run(); }).detach();
}

void EventLoop::Post(Task task) {
  bool first = false;
  {
    const absl::MutexLock lock(&mutex_);
    first = posted_.empty();
    posted_.push_back(std::move(task));
  }
  // As a timer it waits its turn, so tasks that post tasks cannot starve descriptors.
  const timeval now{};
  if (first) event_add(wake_, &now);
}

void EventLoop::Stop() {
  Post([this] { event_base_loopbreak(base_); });
}

void EventLoop::RunPosted() {
  std::vector<Task> tasks;
  {
    const absl::MutexLock lock(&mutex_);
    tasks.swap(posted_);
  }
  for (const Task& task : tasks) task();
}

Event::Event(EventLoop& loop, EventLoop::Task callback)
    : loop_(loop),
      callback_(std::make_shared<EventLoop::Task>(std::move(callback))),
      event_(event_new(loop.base(), -1, 0, RunCallback, &callback_)) {
  Require(event_ != nullptr);
}

Event::~Event() { event_free(event_); }

void Event::WhenReadable(int fd) {
  Assign(fd, EV_READ | EV_PERSIST);
  event_add(event_, nullptr);
}

void Event::WhenWritable(int fd) {
  Assign(fd, EV_WRITE | EV_PERSIST);
  event_add(event_, nullptr);
}

void Event::After(absl::Duration delay) {
  Assign(-1, 0);
  if (delay == absl::InfiniteDuration()) return;
  const timeval wait = absl::ToTimeval(std::max(delay, absl::ZeroDuration()));
  event_add(event_, &wait);
}

void Event::Cancel() { event_del(event_); }

bool Event::pending() const {
  return event_pending(event_, EV_READ | EV_WRITE | EV_TIMEOUT, nullptr) != 0;
}

void Event::Assign(int fd, int kinds) {
  Cancel();
  event_assign(event_, loop_.base(), fd, static_cast<short>(kinds), RunCallback, &callback_);
}

SignalWatcher::SignalWatcher(EventLoop& loop, std::initializer_list<int> signals,
                             std::function<void(int)> callback)
    : readable_(loop, [this, callback = std::move(callback)] {
        signalfd_siginfo info{};
        while (read(fd_.get(), &info, sizeof info) > 0) callback(static_cast<int>(info.ssi_signo));
      }) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  fd_ = Fd(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  Require(fd_.valid());
  readable_.WhenReadable(fd_.get());
}

}  // namespace muster
