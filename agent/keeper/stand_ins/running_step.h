// An srun step from its start to its end: input, output, signals, and ending the rest when one
// fails.
#pragma once

#include <vector>

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/step_layout.h"
#include "agent/keeper/stand_ins/step_output.h"
#include "proto/session.pb.h"

namespace muster {

// `commands` has one for each of the layout's shares. Returns the highest exit status of the tasks
// that ended by themselves.
absl::StatusOr<int> RunStep(const JobView& job, const SrunArguments& srun, const StepLayout& layout,
                            std::vector<v1::SessionCommand> commands, StepOutput& output);

}  // namespace muster
