#include "controller/monitoring/usage_history.h"

#include "tests/unit/support.h"

namespace muster {
namespace {

v1::JobUse Describe(const UsageHistory& history) {
  return history.Describe(FromText<v1::GetUseRequest>("history_ranks: 4").history_ranks());
}

TEST(UsageHistoryTest, ARankIsSilentOnlyIfMostOthersAreNot) {
  const auto host = FromText<v1::JobHost>("first_rank: 4 rank_count: 3");
  const auto silent_after = [&](const std::vector<int>& seconds) {
    v1::Usage usage;
    for (const int quiet : seconds) {
      v1::RankUse& rank = *usage.add_ranks();
      rank.set_rank(3 + usage.ranks_size());
      rank.mutable_quiet_for()->set_seconds(quiet);
    }
    UsageHistory history;
    history.Add(host, usage, absl::UnixEpoch());
    std::vector<uint32_t> silent;
    for (const v1::JobUse job = Describe(history); const v1::RankUse& rank : job.ranks()) {
      if (rank.silent()) silent.push_back(rank.rank());
    }
    return silent;
  };
  EXPECT_THAT(silent_after({1, 90, 2}), testing::ElementsAre(5));
  EXPECT_THAT(silent_after({1, 9000, 9000}), testing::IsEmpty());
  EXPECT_THAT(silent_after({0, 30, 0}), testing::IsEmpty());
  // The fourth is not this host's to speak of.
  EXPECT_THAT(silent_after({0, 0, 0, 90}), testing::IsEmpty());
}

TEST(UsageHistoryTest, AWeekFitsInAFewEvenSamplesOfTheRanksOwnGpus) {
  const auto host =
      FromText<v1::JobHost>("first_rank: 4 rank_count: 2 gpu_ids: ['3', '1', '0', '2']");
  const auto usage = FromText<v1::Usage>(
      "ranks { rank: 4 cpu: nan } gpus { id: '1' busy: 1 memory_bytes: 8 } "
      "gpus { id: '2' busy: 1 memory_bytes: 100 } gpus { id: '3' busy: 0.5 memory_bytes: 4 }");
  UsageHistory history;
  for (int second = 0; second < 7 * 86400; second += 10) {
    history.Add(host, usage, absl::FromUnixSeconds(second));
  }
  const v1::RankHistory kept = Describe(history).histories(0);
  ASSERT_EQ(kept.unix_seconds_size(), 119);
  for (int i = 0; i < kept.unix_seconds_size(); ++i) EXPECT_EQ(kept.unix_seconds(i), 5120 * i);
  EXPECT_THAT(kept.gpu(), testing::Each(0.75));
  EXPECT_THAT(kept.gpu_memory_bytes(), testing::Each(12));
  EXPECT_THAT(kept.cpu(), testing::Each(0));
}

TEST(UsageHistoryTest, RanksThatShareGpusGoRoundThem) {
  const auto host = FromText<v1::JobHost>("first_rank: 4 rank_count: 4 gpu_ids: ['6', '7']");
  UsageHistory history;
  history.Add(
      host,
      FromText<v1::Usage>("ranks { rank: 5 } ranks { rank: 6 } gpus { id: '6' memory_bytes: 60 } "
                          "gpus { id: '7' memory_bytes: 70 }"),
      absl::UnixEpoch());
  const v1::JobUse usage = history.Describe({});
  EXPECT_EQ(usage.ranks(0).gpu_memory_bytes(), 70);
  EXPECT_EQ(usage.ranks(1).gpu_memory_bytes(), 60);
}

}  // namespace
}  // namespace muster
