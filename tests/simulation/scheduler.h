// Simulated time and chance. One seed decides all that happens, so a run replays exactly.
#pragma once

#include <cstdint>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

#include "common/base/checksum.h"

namespace muster::simulation {

class Scheduler {
 public:
  static constexpr absl::Time kStart = absl::FromUnixSeconds(1'000'000'000);

  Scheduler(uint64_t seed, bool print_trace) : random_(seed), print_trace_(print_trace) {}

  absl::Time now() const { return now_; }

  // Not the library's distributions, which differ from one library to the next.
  int Below(size_t bound) { return static_cast<int>(random_() % bound); }
  bool OneIn(int odds) { return odds > 0 && Below(odds) == 0; }

  // From 0.1 ms up, with each order of size as likely as the next.
  absl::Duration UpTo(absl::Duration most) {
    const auto ticks = static_cast<uint64_t>(most / absl::Microseconds(100));
    const uint64_t bound = (ticks >> Below(std::bit_width(ticks))) + 1;
    return absl::Microseconds(100) * (1 + Below(bound - 1));
  }

  // Events that are due together run in the order that they were added.
  void At(absl::Time time, std::function<void()> event) {
    events_.emplace(std::max(time, now_), std::move(event));
  }
  void After(absl::Duration delay, std::function<void()> event) {
    At(now_ + delay, std::move(event));
  }

  void Step() {
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }

  template <typename... Words>
  void Trace(const Words&... words) {
    const std::string line =
        absl::StrCat(absl::ToInt64Microseconds(now_ - kStart), "us ", words..., "\n");
    digest_ = (digest_ * 1'000'003) + Crc32(line);
    if (print_trace_) std::cout << line;
  }

  // Of the trace so far.
  uint64_t digest() const { return digest_; }

 private:
  std::mt19937_64 random_;
  const bool print_trace_;
  absl::Time now_ = kStart;
  std::multimap<absl::Time, std::function<void()>> events_;
  uint64_t digest_ = 0;
};

// The events of one process, which end with it.
class Lifetime {
 public:
  explicit Lifetime(Scheduler& scheduler) : scheduler_(scheduler) {}

  void After(absl::Duration delay, std::function<void()> event) {
    scheduler_.After(delay, [alive = std::weak_ptr(token_), event = std::move(event)] {
      if (!alive.expired()) event();
    });
  }

  void End() { token_ = std::make_shared<bool>(); }

 private:
  Scheduler& scheduler_;
  std::shared_ptr<bool> token_ = std::make_shared<bool>();
};

}  // namespace muster::simulation
