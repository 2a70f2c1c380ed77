// The stand-in for pdsh, which runs a shell command on several of the job's hosts at once.
#pragma once

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

absl::StatusOr<int> Pdsh(JobView& job, const Words& arguments);

}  // namespace muster
