// The stand-in for ssh, which runs a shell command on one of the job's hosts.
#pragma once

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

// Where this variable is set, the command gets its caller's variables, as a task of srun does.
inline constexpr char kSshCarriesVariables[] = "MUSTER_SSH_CARRIES_VARIABLES";

absl::StatusOr<int> Ssh(JobView& job, const Words& arguments);

}  // namespace muster
