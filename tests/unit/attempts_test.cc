// The agent's decisions, and what it finds on its host.
#include "agent/attempts/attempts.h"

#include "tests/unit/support.h"

namespace muster {
namespace {

using testing::ElementsAre;

class RecordingMachine : public Machine {
 public:
  v1::PortReport FindPort(uint32_t /*wanted*/) override { return {}; }
  absl::Status StartKeeper(const std::string& /*id*/, const v1::Assignment& /*part*/) override {
    deeds.emplace_back("start keeper");
    return absl::OkStatus();
  }
  void TellKeeper(const v1::Order& /*order*/) override { deeds.emplace_back("tell keeper"); }
  void Sweep(const std::string& /*id*/) override { deeds.emplace_back("sweep"); }
  void Discard(const std::string& /*id*/) override { deeds.emplace_back("discard"); }
  void TellController(const v1::AgentMessage& message) override {
    deeds.push_back(v1::AttemptReport::Phase_Name(message.report().phase()));
  }

  std::vector<std::string> deeds;
};

class AttemptsTest : public testing::Test {
 protected:
  void Order(const std::string& kind) {
    attempts_.OnOrder(FromText<v1::Order>("attempt_id: '1' " + kind + " {}"));
  }

  RecordingMachine machine_;
  Attempts attempts_{machine_};
};

TEST_F(AttemptsTest, ARepeatedPrepareStartsOneKeeper) {
  Order("prepare");
  Order("prepare");
  EXPECT_THAT(machine_.deeds, ElementsAre("start keeper"));
}

TEST_F(AttemptsTest, AStopThatOvertakesThePrepareCancelsIt) {
  for (const char* kind : {"stop", "prepare", "start", "forget"}) Order(kind);
  EXPECT_THAT(machine_.deeds, ElementsAre("FINISHED", "discard"));
}

TEST_F(AttemptsTest, WithItsKeeperDeadAnAttemptFinishesOnlyOnceSwept) {
  Order("prepare");
  attempts_.OnKeeperGone("1", std::nullopt);
  attempts_.OnSwept("1", {42});
  attempts_.OnSwept("1", {});
  EXPECT_THAT(machine_.deeds,
              ElementsAre("start keeper", "STOPPING", "sweep", "STOPPING", "FINISHED"));
}

TEST_F(AttemptsTest, AnAttemptThatIsForgottenBeforeItsEndIsKnownStillReportsItsEnd) {
  attempts_.Adopt(FromText<v1::StartRecord>("attempt_id: '1'"), /*host_restarted=*/false);
  Order("forget");
  attempts_.OnKeeperGone("1", FromText<v1::AttemptReport>("phase: FINISHED"));
  EXPECT_THAT(machine_.deeds, ElementsAre("PREPARING", "FINISHED", "discard"));
}

TEST_F(AttemptsTest, AnAttemptFromAnotherBootHasFailed) {
  attempts_.Adopt(FromText<v1::StartRecord>("attempt_id: '1'"), /*host_restarted=*/true);
  attempts_.OnKeeperGone("1", std::nullopt);
  EXPECT_EQ(attempts_.Reports()[0].fault().message(), "the host restarted");
}

}  // namespace
}  // namespace muster
