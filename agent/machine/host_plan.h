// Completes a job's plan with what only its host knows: the account, the network interface and the
// health check.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "agent/machine/machine_settings.h"
#include "proto/agent.pb.h"

namespace muster {

// This blocks for as long as the host's directory service does.
absl::StatusOr<v1::Plan> PlanOnHost(const MachineSettings& settings, const std::string& attempt_id,
                                    const v1::Assignment& assignment);

// The agent's health check, with the variables that it gets for that job on those GPUs.
v1::HealthCheck HealthCheckFor(const MachineSettings& settings, uint64_t job_id,
                               const google::protobuf::RepeatedPtrField<std::string>& gpu_ids,
                               const std::string& mark);

}  // namespace muster
