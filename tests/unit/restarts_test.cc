#include "controller/jobs/restarts.h"

#include <vector>

#include "common/base/times.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

struct Failure {
  double minutes;
  const char* how;
};

// Each attempt starts as the one before ends.
RestartDecision Decide(uint32_t allowed, const std::vector<Failure>& failures) {
  v1::JobRecord job;
  job.mutable_spec()->set_restarts(allowed);
  absl::Time now = absl::UnixEpoch();
  for (const auto& [minutes, how] : failures) {
    v1::AttemptRecord& attempt = *job.add_attempts();
    *attempt.mutable_start_time() = ToProto(now);
    *attempt.mutable_end_time() = ToProto(now += absl::Minutes(minutes));
    attempt.set_fingerprint(how);
  }
  return DecideRestart(job);
}

bool Restarts(uint32_t allowed, const std::vector<Failure>& failures) {
  return Decide(allowed, failures).restart;
}

TEST(RestartsTest, AnHoursRunningRestoresTheCount) {
  EXPECT_FALSE(Restarts(0, {{600, "a"}}));
  EXPECT_TRUE(Restarts(1, {{1, "a"}}));
  EXPECT_FALSE(Restarts(1, {{1, "a"}, {59, "b"}}));
  EXPECT_TRUE(Restarts(1, {{1, "a"}, {60, "b"}}));
  EXPECT_FALSE(Restarts(1, {{1, "a"}, {60, "b"}, {1, "c"}}));
}

TEST(RestartsTest, OnlyTheSameEarlyFailureThreeTimesRunningEndsIt) {
  EXPECT_FALSE(Restarts(9, {{1, "b"}, {1, "a"}, {1, "a"}, {1, "a"}}));
  EXPECT_TRUE(Restarts(9, {{1, "a"}, {1, "b"}, {1, "a"}, {1, "a"}}));
  EXPECT_TRUE(Restarts(9, {{1, "a"}, {30, "a"}, {1, "a"}, {1, "a"}}));
}

TEST(RestartsTest, RepeatsWithinAMinuteMayBeOneOutage) {
  EXPECT_TRUE(Restarts(9, {{0.1, "a"}, {0.1, "a"}, {0.4, "a"}, {0.4, "a"}}));
  EXPECT_FALSE(Restarts(9, {{0.1, "a"}, {0.1, "a"}, {0.4, "a"}, {0.5, "a"}}));
}

TEST(RestartsTest, TheFirstRestartIsImmediateAndLaterOnesBackOff) {
  std::vector<Failure> failures;
  for (const int seconds : {0, 5, 15, 45, 135, 300, 300}) {
    failures.push_back({1, failures.size() % 2 == 0 ? "a" : "b"});
    EXPECT_EQ(Decide(99, failures).backoff, absl::Seconds(seconds));
  }
  failures.push_back({10, "c"});
  EXPECT_EQ(Decide(99, failures).backoff, absl::ZeroDuration());
}

}  // namespace
}  // namespace muster
