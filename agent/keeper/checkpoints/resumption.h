// Gives ranks the checkpoint that the controller chose.
#pragma once

#include <string>
#include <vector>

#include "proto/job.pb.h"

namespace muster {

inline constexpr char kCheckpointVariable[] = "MUSTER_CHECKPOINT";

// Adds `resume.args` to a worker's arguments, unless they are there already. `checkpoint` is "" if
// there is none.
void AddResumeArguments(const v1::Resume& resume, const std::string& checkpoint,
                        std::vector<std::string>& argv);

// Returns whether that is the job's own shell command, planned so as to get those arguments.
bool IsShellThatTakesArguments(const std::vector<std::string>& argv);

}  // namespace muster
