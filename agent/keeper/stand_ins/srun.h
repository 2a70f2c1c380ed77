// The stand-in for srun, which runs a step of tasks on the job's hosts.
#pragma once

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

absl::StatusOr<int> Srun(JobView& job, const Words& arguments);

}  // namespace muster
