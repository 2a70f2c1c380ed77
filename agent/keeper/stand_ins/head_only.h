// Under `launcher: script` every host runs the script, so each would start work on all the others.
#pragma once

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

// In such a job with several hosts, this fails the job and returns why. `what` is the script's
// action, such as "srun".
absl::Status RequireHead(const JobView& job, absl::string_view what);

}  // namespace muster
