// How far one host's clock is ahead of the controller's.
#pragma once

#include <deque>

#include "absl/time/time.h"

#include "proto/agent.pb.h"

namespace muster {

class ClockSkew {
 public:
  // Learns from a message that arrived at `now`, and moves the times in it to the controller's
  // clock, so that failures on different hosts can be put in order.
  void Correct(v1::AgentMessage& message, absl::Time now);

  absl::Duration Estimate() const;

 private:
  void Correct(v1::AttemptReport& report) const;
  void Correct(google::protobuf::Timestamp& time) const;

  // Each is the skew less that message's time on the way, so the largest is the best.
  std::deque<absl::Duration> samples_;
};

}  // namespace muster
