// What the ranks of one attempt have used. It is kept only in memory.
#pragma once

#include <map>
#include <vector>

#include "absl/time/time.h"

#include "proto/api.pb.h"
#include "proto/report.pb.h"

namespace muster {

class UsageHistory {
 public:
  // What is not of that host's ranks is left out.
  void Add(const v1::JobHost& host, const v1::Usage& usage, absl::Time now);

  // Each rank's latest, with the odd ones marked, and the history of those that are asked for.
  v1::JobUse Describe(const google::protobuf::RepeatedField<uint32_t>& history_ranks) const;

  // Sums over the GPUs in each host's latest measurement.
  struct GpuTotals {
    size_t gpus = 0;
    double busy = 0;
    uint64_t memory_bytes = 0;
  };
  void AddTo(GpuTotals& totals) const;

 private:
  struct Sample {
    uint32_t unix_seconds;
    float cpu;
    float memory_bytes;
    // Below 0 where no GPU was measured.
    float gpu;
    float gpu_memory_bytes;
  };
  struct Series {
    v1::RankUse latest;
    // When it is full, every other one goes, and from then on half as many are taken.
    std::vector<Sample> samples;
    uint32_t stride = 1;
    uint32_t offered = 0;

    void Add(const v1::RankUse& usage, absl::Time now);
  };

  std::map<uint32_t, Series> by_rank_;
  // By machine rank.
  std::map<uint32_t, GpuTotals> gpus_;
};

}  // namespace muster
