// Starting and stopping agents as a step of the Slurm allocation that this process is in.
#pragma once

#include "absl/status/statusor.h"

#include "ctl/up/cluster_folder.h"
#include "ctl/up/joining.h"

namespace muster {

absl::Status CheckInAllocation();

// One on each of its nodes, which must have Muster at the same path. It says how each one fares.
absl::StatusOr<Joined> StartSlurmHosts(ClusterFolder& folder, const JoinSettings& settings);

// Returns once the step has ended, if there is one.
absl::Status StopSlurmHosts(ClusterFolder& folder);

// In the step's output, each task says "NAME STEP " and then how it fared.
inline constexpr char kSlurmReport[] = "muster-host ";

}  // namespace muster
