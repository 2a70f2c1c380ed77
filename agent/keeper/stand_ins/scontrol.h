// The stand-in for scontrol, which answers questions about the job and changes nothing.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

// Returns what scontrol is to print.
absl::StatusOr<std::string> AnswerScontrol(const JobView& job, const Words& arguments);

absl::StatusOr<int> Scontrol(const JobView& job, const Words& arguments);

}  // namespace muster
