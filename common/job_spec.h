// The rules and defaults of a job spec, which ctl, the controller and the agent must agree on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

#include "proto/job.pb.h"

namespace muster {

inline constexpr uint32_t kMaxHosts = 16'384;
inline constexpr uint32_t kMaxRanksPerHost = 1'024;

// These name what is wrong but not where, which the caller knows better.
absl::Status CheckJobName(const std::string& name);
absl::Status CheckCommand(const v1::Command& command);
absl::Status CheckVariable(const v1::Variable& variable);
absl::Status CheckGpuRequest(const v1::GpuRequest& gpus);
absl::Status CheckDeviceId(const std::string& id);
absl::Status CheckHosts(const v1::JobSpec& spec);

// Everything that can be checked without knowing the cluster.
absl::Status CheckJobSpec(const v1::JobSpec& spec);

void FillDefaults(v1::JobSpec& spec);

uint32_t HostCount(const v1::JobSpec& spec);

// What the job asks of its host of that machine rank. 0 ranks means the default.
const v1::GpuRequest& GpusOn(const v1::JobSpec& spec, size_t machine_rank);
uint32_t RanksOn(const v1::JobSpec& spec, size_t machine_rank);

// Nothing for "all that are installed".
std::optional<uint32_t> GpuCount(const v1::GpuRequest& gpus);

// How many workers a host has, given `ranks` as the job asks and the GPUs that it gets.
uint32_t WorkerCount(uint32_t ranks, size_t gpus);
absl::Status CheckRanksFitGpus(uint32_t ranks, size_t gpus);

// As one would type it in bash.
std::string CommandText(const v1::Command& command);

bool HasEnded(v1::JobStatus::State state);

}  // namespace muster
