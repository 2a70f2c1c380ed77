// Times and durations: as people type and read them, and as protos hold them.
#pragma once

#include <chrono>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/timestamp.pb.h"

namespace muster {

inline constexpr absl::Duration kLongestDuration = absl::Hours(24 * 3650);

// Below this, a measured difference between clocks is mostly noise, and the hosts' own clocks put
// events in order better.
inline constexpr absl::Duration kLeastClockOffset = absl::Milliseconds(250);

// Reads 90, 90s, 0.5s, 250ms, 10m, 1h30m or 2d.
absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text);

// As ParseDuration, for a setting that must be a second or more.
absl::StatusOr<absl::Duration> ParsePeriod(absl::string_view text);

// The two largest units: "0.4s", "12s", "5m03s", "3h07m", "2d04h".
std::string ShortDuration(absl::Duration duration);

google::protobuf::Duration ToProto(absl::Duration duration);
google::protobuf::Timestamp ToProto(absl::Time time);
absl::Duration FromProto(const google::protobuf::Duration& duration);
absl::Time FromProto(const google::protobuf::Timestamp& time);

// Starts at the wall time but never jumps, so that setting the clock trips no timeout.
class SteadyClock {
 public:
  absl::Time Now() const {
    return wall_start_ + absl::FromChrono(std::chrono::steady_clock::now() - start_);
  }

 private:
  absl::Time wall_start_ = absl::Now();
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace muster
