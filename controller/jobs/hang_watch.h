// Finds out whether all of an attempt's ranks have fallen silent, by asking its hosts.
//
// It asks only when the silence could have grown long enough to matter. Each answer is a span by
// the host's own clock, and a host that does not answer holds the round up. So neither a clock nor
// a backlog of logs nor an absent agent can make a job look hung.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "absl/time/time.h"

#include "proto/agent.pb.h"

namespace muster {

class HangWatch {
 public:
  enum class Outcome { kPending, kActive, kSilent, kHung };

  // `timeout` may be infinite.
  HangWatch(absl::Duration warn_after, absl::Duration timeout, absl::Time last_activity);

  absl::Time next_round() const { return next_round_; }

  // Returns what to ask each of those machine ranks.
  v1::InspectOrder StartRound(std::set<int> machine_ranks, absl::Time now);
  Outcome OnAnswer(int machine_rank, const v1::Inspection& answer, absl::Time now);

  // A host whose ranks have ended can no longer be asked.
  void OnActivity(absl::Time time) { last_activity_ = std::max(last_activity_, time); }

  absl::Time last_activity() const { return last_activity_; }
  // After kHung.
  const std::vector<v1::RankView>& views() const { return views_; }

 private:
  absl::Duration warn_after_;
  absl::Duration timeout_;
  absl::Time last_activity_;
  absl::Time next_round_;
  bool wants_stacks_ = false;

  v1::InspectOrder order_;
  absl::Time asked_at_;
  std::set<int> awaited_;
  std::vector<v1::RankView> views_;
};

}  // namespace muster
