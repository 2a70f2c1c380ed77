// Random output through the real spool, store, reader and formatter, with repeats, restarts, torn
// files and losses on the way. A failure names its seed.

#include <filesystem>
#include <random>

#include "absl/strings/str_split.h"

#include "agent/keeper/output/spool_writer.h"
#include "agent/link/spool_reader.h"
#include "controller/logs/log_reader.h"
#include "controller/logs/log_store.h"
#include "ctl/logs/line_formatter.h"
#include "tests/unit/support.h"

namespace muster {
namespace {

constexpr int kRanks = 3;

class LogJourney {
 public:
  explicit LogJourney(int seed) : random_(seed) {}

  // Each rank writes numbered lines, cut into records anywhere. Returns them by rank.
  std::vector<std::string> Spool(int drop_odds) {
    std::vector<std::string> written(kRanks);
    for (std::string& text : written) {
      for (int line = Below(400); line >= 0; --line) {
        absl::StrAppend(&text, line, std::string(Below(Below(20) == 0 ? 30'000 : 80), 'x'), "\n");
      }
    }
    SpoolWriter writer(spool_, 1 << 30, {.on_progress = [] {}, .on_finished = [](bool) {}});
    std::vector<size_t> sent(kRanks);
    for (int64_t time = 0, unfinished = kRanks; unfinished > 0; ++time) {
      const int rank = Below(kRanks);
      const absl::string_view rest = absl::string_view(written[rank]).substr(sent[rank]);
      if (rest.empty()) continue;
      const LogRecord record{
          .source = rank,
          .unix_nanos = time,
          .sequence = sent[rank],
          .data = rest.substr(0, 1 + Below(Below(9) == 0 ? kMaxRecordData : 999))};
      if (drop_odds == 0 || Below(drop_odds) > 0) writer.Add(record);
      sent[rank] = record.next_sequence();
      if (record.data.size() == rest.size()) --unfinished;
    }
    return written;
  }

  // After a break the host starts again, and the store may have lost any of its files' ends.
  void Ship() {
    SpoolReader reader(spool_);
    std::optional<LogStore> store(store_folder_.path());
    int breaks = Below(5);
    v1::LogBatch batch;
    for (batch.set_records(reader.Next().value()); !batch.records().empty();
         batch.set_records(reader.Next().value())) {
      std::vector<int32_t> grown;
      ASSERT_TRUE(store->Append(logs_, batch, grown).ok());
      if (breaks == 0 || Below(2) == 0) continue;
      --breaks;
      reader.Rewind();
      if (Below(2) == 0) continue;
      store.emplace(store_folder_.path());
      for (const int32_t source : grown) {
        const std::string path = LogFilePath(logs_.folder, source);
        std::filesystem::resize_file(path, Below(std::filesystem::file_size(path) + 1));
      }
    }
  }

  // As ctl does: after each break, it asks for what comes next.
  std::vector<v1::LogChunk> Read(const std::vector<std::string>& written) {
    v1::ReadLogsRequest request;
    SourceSizes sizes;
    for (int rank = 0; rank < kRanks; ++rank) {
      request.add_sources(rank);
      sizes[rank] = written[rank].size();
    }
    std::vector<v1::LogChunk> chunks;
    std::unique_ptr<LogReader> reader;
    for (v1::ReadLogsReply reply; !reply.caught_up();) {
      if (!reader || Below(2) == 0) {
        reader = LogReader::Open(logs_.folder, request).value();
        reader->ExpectSizes(sizes);
      }
      reply = reader->Next().value();
      for (const v1::LogChunk& chunk : reply.chunks()) {
        chunks.push_back(chunk);
        (*request.mutable_resume())[chunk.source()] = chunk.sequence() + chunk.data().size();
      }
    }
    return chunks;
  }

 private:
  int Below(size_t bound) { return static_cast<int>(random_() % bound); }

  std::mt19937 random_;
  TempFolder spool_folder_;
  TempFolder store_folder_;
  const AttemptFolder spool_{spool_folder_.path()};
  const HostLogs logs_{.folder = store_folder_.path() + "/1",
                       .host = FromText<v1::JobHost>(absl::StrCat("rank_count: ", kRanks))};
};

TEST(LogPropertyTest, EveryLineComesOutOnceWholeAndInOrder) {
  for (int seed = 0; seed < 50 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    LogJourney journey(seed);
    const std::vector<std::string> written = journey.Spool(/*drop_odds=*/0);
    journey.Ship();
    const std::vector<v1::LogChunk> chunks = journey.Read(written);
    EXPECT_TRUE(std::ranges::is_sorted(chunks, {}, &v1::LogChunk::unix_nanos));
    const LineOptions options;
    std::map<int32_t, LineFormatter> formatters;
    std::string screen;
    for (const v1::LogChunk& chunk : chunks) {
      formatters.try_emplace(chunk.source(), absl::StrCat(chunk.source()), options)
          .first->second.Add(chunk, screen);
    }
    std::vector<std::string> shown(kRanks);
    for (const absl::string_view line : absl::StrSplit(screen, '\n', absl::SkipEmpty())) {
      absl::StrAppend(&shown.at(line[0] - '0'), line.substr(1), "\n");
    }
    EXPECT_TRUE(shown == written);
  }
}

TEST(LogPropertyTest, WhatIsLostIsAccountedForToTheByte) {
  for (int seed = 0; seed < 50 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    LogJourney journey(seed);
    const std::vector<std::string> written = journey.Spool(/*drop_odds=*/4);
    journey.Ship();
    std::vector<size_t> reached(kRanks);
    for (const v1::LogChunk& chunk : journey.Read(written)) {
      ASSERT_GE(chunk.sequence(), reached[chunk.source()]);
      ASSERT_EQ(
          written[chunk.source()].compare(chunk.sequence(), chunk.data().size(), chunk.data()), 0);
      reached[chunk.source()] = chunk.sequence() + chunk.data().size();
    }
    for (int rank = 0; rank < kRanks; ++rank) EXPECT_EQ(reached[rank], written[rank].size());
  }
}

}  // namespace
}  // namespace muster
