// Output's way from a spool, through the store, to the screen.
#include <sys/resource.h>

#include <filesystem>
#include <random>

#include "absl/strings/str_split.h"

#include "agent/keeper/output/spool_writer.h"
#include "agent/link/spool_reader.h"
#include "controller/logs/log_pruner.h"
#include "controller/logs/log_reader.h"
#include "controller/logs/log_store.h"
#include "ctl/logs/line_formatter.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

class LogStoreTest : public testing::Test {
 protected:
  // The next record of a source.
  std::string Record(int32_t source, const std::string& data) {
    std::string bytes;
    std::string& written = written_[source];
    AppendRecord({.source = source,
                  .continues_line = !written.empty() && written.back() != '\n',
                  .unix_nanos = ++time_,
                  .sequence = written.size(),
                  .data = data},
                 bytes);
    written += data;
    return bytes;
  }

  // Through a new store each time, as after a restart.
  void Ship(const std::string& records) const {
    v1::LogBatch batch;
    batch.set_records(records);
    std::vector<int32_t> grown;
    ASSERT_TRUE(LogStore(folder_.path()).Append(logs_, batch, grown).ok());
  }

  std::string Read(const std::string& request) const {
    const auto reader =
        LogReader::Open(logs_.folder, FromText<v1::ReadLogsRequest>(request)).value();
    std::string text;
    for (v1::ReadLogsReply reply; !reply.caught_up();) {
      reply = reader->Next().value();
      for (const v1::LogChunk& chunk : reply.chunks()) text += chunk.data();
    }
    return text;
  }

  TempFolder folder_;
  HostLogs logs_{.folder = folder_.path() + "/1", .host = FromText<v1::JobHost>("rank_count: 2")};
  std::map<int32_t, std::string> written_;
  int64_t time_ = 0;
};

TEST_F(LogStoreTest, RepeatsAndOtherHostsRanksAreDropped) {
  std::string records = Record(0, "a\n");
  records += Record(1, "b\n");
  Ship(records);
  records += Record(0, "c\n");
  Ship(records + Record(2, "forged\n"));
  EXPECT_EQ(Read("sources: [0, 1, 2]"), "a\nb\nc\n");
}

TEST_F(LogStoreTest, WhatAReplacedLeaderAppendsLateIsNotReadTwice) {
  const std::string first = Record(0, "first\n");
  const std::string second = Record(0, "second\n");
  folder_.Write("1/rank-0", first + second + first);
  EXPECT_EQ(Read("sources: 0"), "first\nsecond\n");
  Ship(second + Record(0, "third\n"));
  EXPECT_EQ(Read("sources: 0"), "first\nsecond\nthird\n");
}

TEST_F(LogStoreTest, ATornTailIsMendedWhereverItWasCut) {
  const std::string first = Record(0, "first\n");
  const std::string second = Record(0, "second\n");
  for (size_t kept = 0; kept < second.size(); ++kept) {
    folder_.Write("1/rank-0", first + second.substr(0, kept));
    ASSERT_EQ(Read("sources: 0 tail: 1"), "first\n") << kept;
    Ship(first + second);
    ASSERT_EQ(Read("sources: 0"), "first\nsecond\n") << kept;
  }
}

TEST_F(LogStoreTest, ADamagedByteCostsOnlyItsRecord) {
  const std::string first = Record(0, "first\n");
  const std::string second = Record(0, "second\n");
  const std::string whole = first + second + Record(0, "third\n");
  for (size_t at = first.size(); at < first.size() + second.size(); ++at) {
    std::string damaged = whole;
    damaged[at] ^= 0x10;
    folder_.Write("1/rank-0", damaged);
    ASSERT_EQ(Read("sources: 0"), "first\nthird\n") << at;
    ASSERT_EQ(Read("sources: 0 tail: 2"), "first\nthird\n") << at;
  }
}

TEST_F(LogStoreTest, TailAndResumeAreExactHoweverTheOutputWasCut) {
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed());
  SCOPED_TRACE(testing::UnitTest::GetInstance()->random_seed());
  std::string text;
  std::vector<size_t> line_starts;
  for (int i = 0; i < 3000; ++i) {
    line_starts.push_back(text.size());
    text += std::string(random() % (i % 500 == 0 ? 200'000 : 300), 'x') + std::to_string(i) + "\n";
  }
  std::string records;
  for (size_t at = 0; at < text.size(); at = written_[0].size()) {
    records +=
        Record(0, text.substr(at, 1 + (random() % (random() % 9 == 0 ? kMaxRecordData : 200))));
  }
  Ship(records);
  for (int i = 0; i < 30; ++i) {
    const size_t lines = 1 + (random() % line_starts.size());
    ASSERT_TRUE(Read(absl::StrCat("sources: 0 tail: ", lines)) ==
                text.substr(line_starts[line_starts.size() - lines]));
    const size_t from = random() % text.size();
    ASSERT_TRUE(Read(absl::StrCat("sources: 0 resume { key: 0 value: ", from, " }")) ==
                text.substr(from));
  }
}

// While it lives, this process can open nothing.
class OutOfDescriptors {
 public:
  OutOfDescriptors() {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit none{.rlim_cur = 0, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &none);
  }
  OutOfDescriptors(const OutOfDescriptors&) = delete;
  OutOfDescriptors& operator=(const OutOfDescriptors&) = delete;
  ~OutOfDescriptors() { setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

TEST_F(LogStoreTest, AFileThatCannotBeOpenedIsNeitherCutNorTakenForEmpty) {
  Ship(Record(0, "kept\n"));
  v1::LogBatch batch;
  batch.set_records(Record(0, "later\n"));
  LogStore store(folder_.path());
  LogPruner pruner(folder_.path(), 1 << 20);
  std::vector<int32_t> grown;
  const auto whole = FromText<v1::ReadLogsRequest>("sources: 0");
  const auto tail = FromText<v1::ReadLogsRequest>("sources: 0 tail: 1");
  {
    const OutOfDescriptors shortage;
    EXPECT_FALSE(store.Append(logs_, batch, grown).ok());
    EXPECT_FALSE(LogReader::Open(logs_.folder, whole).value()->Next().ok());
    EXPECT_FALSE(LogReader::Open(logs_.folder, tail).ok());
    EXPECT_FALSE(pruner.Prune({}).ok());
  }
  ASSERT_TRUE(store.Append(logs_, batch, grown).ok());
  EXPECT_EQ(Read("sources: 0"), "kept\nlater\n");
  EXPECT_GT(pruner.Prune({}).value().log_bytes, 0);
}

TEST(LogPrunerTest, AnEarlyAttemptsLogsLastAsLongAsTheJobs) {
  const TempFolder root;
  const auto long_ago = std::filesystem::file_time_type::clock::now() - std::chrono::hours(48);
  for (const char* old : {"1-a/rank", "2-a/rank"}) {
    std::filesystem::last_write_time(root.Write(old, "x"), long_ago);
  }
  root.Write("1-b/rank", "x");
  LogPruner pruner(root.path(), 1 << 20);
  LogPruner::Round round;
  round.last_job_id = 2;
  round.expire_before = absl::Now() - absl::Hours(24);
  ASSERT_TRUE(pruner.Prune(round).ok());
  EXPECT_TRUE(PathExists(root.path() + "/1-a/rank"));
  EXPECT_FALSE(PathExists(root.path() + "/2-a/rank"));
}

TEST(SpoolTest, ASegmentThatCannotBeOpenedIsNotPassedOver) {
  const TempFolder temp;
  const AttemptFolder folder(temp.path());
  SpoolWriter(folder, 1 << 20, {.on_progress = [] {}, .on_finished = [](bool) {}})
      .Add({.data = "kept"});
  SpoolReader reader(folder);
  {
    const OutOfDescriptors shortage;
    EXPECT_FALSE(reader.Next().ok());
  }
  EXPECT_THAT(reader.Next().value(), testing::HasSubstr("kept"));
}

TEST(SpoolTest, AFullSpoolKeepsTheNewest) {
  const TempFolder temp;
  const AttemptFolder folder(temp.path());
  const std::string data(1000, 'x');
  {
    SpoolWriter writer(folder, 1 << 20, {.on_progress = [] {}, .on_finished = [](bool) {}});
    for (uint64_t i = 0; i < 5000; ++i) writer.Add({.sequence = i * 1000, .data = data});
  }
  SpoolReader reader(folder);
  std::vector<uint64_t> kept;
  for (std::string batch = reader.Next().value(); !batch.empty(); batch = reader.Next().value()) {
    RecordScanner scanner(batch);
    while (const auto record = scanner.Next()) kept.push_back(record->sequence / 1000);
  }
  ASSERT_THAT(kept.size(), testing::AllOf(testing::Gt(300), testing::Le(1048)));
  EXPECT_EQ(kept.back(), 4999);
  EXPECT_EQ(kept.front(), 5000 - kept.size());
}

// `pieces` are chunks, between bars.
std::string Format(const std::string& pieces, bool terminal = false) {
  const LineOptions options{.terminal = terminal};
  LineFormatter formatter("> ", options);
  std::string out;
  for (const absl::string_view piece : absl::StrSplit(pieces, '|')) {
    v1::LogChunk chunk;
    chunk.set_data(std::string(piece));
    piece == "GAP" ? formatter.MarkGap(7, 0, out) : formatter.Add(chunk, out);
  }
  return out;
}

TEST(LineFormatterTest, LinesAreWholeAndBarsAreLive) {
  EXPECT_EQ(Format("a|b\n\nc"), "> ab\n> \n");
  EXPECT_EQ(Format("a\r\nb\r|\n"), "> a\n> b\n");
  EXPECT_EQ(Format("\r1%|\r2%"), "> 1%\n> 2%\n");
  EXPECT_EQ(Format("\rstep| |1|\rstep| |2|\n"), "> step\n> step 1\n> step\n> step 2\n");
  EXPECT_EQ(Format("\ra|b", /*terminal=*/true), "\033[K> a\r\033[K> ab\r");
  EXPECT_EQ(Format("\r1%|\n", /*terminal=*/true), "\033[K> 1%\r\033[K> 1%\n");
  EXPECT_EQ(Format("cut|GAP|on\n"), "> cut\n> [muster: 7 bytes of output were lost here]\n> on\n");
}

}  // namespace
}  // namespace muster
