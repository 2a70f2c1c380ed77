// Fills the keys that a job leaves unset from its launch line, and refuses a contradiction.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "proto/job.pb.h"

namespace muster {

// In each, `source` is the flag or variable as it is to be named in a message: "--nnodes 4".
absl::Status FillHostCount(const std::string& source, uint32_t count, v1::JobSpec& spec);
absl::Status FillHosts(const std::string& source, const std::vector<v1::HostRequest>& hosts,
                       v1::JobSpec& spec);
absl::Status FillRanksPerHost(const std::string& source, uint32_t ranks, v1::JobSpec& spec);
// Once the hosts are settled.
absl::Status FillTotalRanks(const std::string& source, uint32_t ranks, v1::JobSpec& spec);
absl::Status FillGpuIds(const std::string& source, const std::string& list, v1::JobSpec& spec);
absl::Status FillPort(const std::string& source, uint32_t port, v1::JobSpec& spec);
absl::Status FillRestarts(const std::string& source, uint32_t count, v1::JobSpec& spec);

bool HasHosts(const v1::JobSpec& spec);

}  // namespace muster
