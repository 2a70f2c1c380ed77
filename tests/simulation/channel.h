// One direction of a connection. As over TCP, what is lost takes all that follows with it. Unlike
// TCP, a message may also come again, even after later ones.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "proto/agent.pb.h"
#include "tests/simulation/scheduler.h"

namespace muster::simulation {

struct Weather {
  absl::Duration longest_delay = absl::Milliseconds(1);
  // One message in so many. 0 is never.
  int repeat_odds = 0;
};

template <typename Message>
class Channel {
 public:
  // `on_message` gets nothing when the other end has closed.
  struct Receiver {
    std::function<absl::Time()> blocked_until;
    std::function<void(const std::optional<Message>&)> on_message;
  };

  Channel(Scheduler& scheduler, const Weather& weather)
      : scheduler_(scheduler), weather_(weather), deliveries_(scheduler) {}

  void Listen(Receiver receiver) { receiver_ = std::move(receiver); }

  void Send(const Message& message, bool may_repeat) {
    Enqueue(message);
    if (!may_repeat || !scheduler_.OneIn(weather_.repeat_odds)) return;
    deliveries_.After(scheduler_.UpTo(absl::Seconds(5)), [this, message] { Enqueue(message); });
  }

  void Close() {
    Enqueue(std::nullopt);
    open_ = false;
  }

  bool open() const { return open_; }

  // Nothing more arrives, and the receiver is not told.
  void Drop() {
    open_ = false;
    deliveries_.End();
  }

 private:
  void Enqueue(std::optional<Message> message) {
    if (!open_) return;
    queue_.push_back(std::move(message));
    deliveries_.After(scheduler_.UpTo(weather_.longest_delay), [this] { DeliverOldest(); });
  }

  void DeliverOldest() {
    if (const absl::Time until = receiver_.blocked_until(); until > scheduler_.now()) {
      deliveries_.After(until - scheduler_.now() + scheduler_.UpTo(absl::Seconds(1)),
                        [this] { DeliverOldest(); });
      return;
    }
    const std::optional<Message> message = std::move(queue_.front());
    queue_.pop_front();
    receiver_.on_message(message);
  }

  Scheduler& scheduler_;
  const Weather& weather_;
  Receiver receiver_;
  Lifetime deliveries_;
  std::deque<std::optional<Message>> queue_;
  bool open_ = true;
};

struct Connection {
  Connection(Scheduler& scheduler, const Weather& weather)
      : to_controller(scheduler, weather), to_agent(scheduler, weather) {}

  Channel<v1::AgentMessage> to_controller;
  Channel<v1::ControllerMessage> to_agent;
};

}  // namespace muster::simulation
