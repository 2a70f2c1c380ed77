// At most one deadline for each key, earliest first.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/time/time.h"

namespace muster {

template <typename Key>
class Deadlines {
 public:
  // InfiniteFuture removes it.
  void Set(const Key& key, absl::Time time) {
    if (const auto old = by_key_.extract(key)) by_time_.erase({old.mapped(), key});
    if (time == absl::InfiniteFuture()) return;
    by_key_.emplace(key, time);
    by_time_.emplace(time, key);
  }

  // Moves any that is earlier than `time` to it.
  void PostponeTo(absl::Time time) {
    while (Next() < time) Set(Key(by_time_.begin()->second), time);
  }

  absl::Time Next() const {
    return by_time_.empty() ? absl::InfiniteFuture() : by_time_.begin()->first;
  }

  std::optional<Key> TakeDue(absl::Time now) {
    if (Next() > now) return std::nullopt;
    Key key = by_time_.begin()->second;
    Set(key, absl::InfiniteFuture());
    return key;
  }

 private:
  std::map<Key, absl::Time> by_key_;
  std::set<std::pair<absl::Time, Key>> by_time_;
};

}  // namespace muster
