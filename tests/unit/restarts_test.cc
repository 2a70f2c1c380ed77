#include "controller/cluster/restarts.h"

#include "tests/unit/support.h"

namespace muster {
namespace {

struct Failure {
  int minutes;
  const char* how;
};

bool Restarts(uint32_t allowed, std::initializer_list<Failure> failures) {
  v1::JobRecord job;
  job.mutable_spec()->set_restarts(allowed);
  for (const auto& [minutes, how] : failures) {
    v1::AttemptRecord& attempt = *job.add_attempts();
    attempt.mutable_start_time();
    attempt.mutable_end_time()->set_seconds(60 * minutes);
    attempt.set_fingerprint(how);
  }
  return DecideRestart(job).restart;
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

}  // namespace
}  // namespace muster
