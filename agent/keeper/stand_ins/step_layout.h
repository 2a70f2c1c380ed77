// Where the tasks of an srun step run, and what they are told about it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"
#include "agent/keeper/stand_ins/srun_arguments.h"

namespace muster {

struct StepLayout {
  struct Share {
    // A machine rank.
    uint32_t host = 0;
    uint32_t first_task = 0;
    uint32_t tasks = 0;
  };
  // In the job's order. An index here is what Slurm calls a node id.
  std::vector<Share> shares;
  uint32_t tasks = 0;
};

// `wanted` and `excluded` are the machine ranks that --nodelist and --exclude name.
absl::StatusOr<StepLayout> LayOutStep(const JobView& job, const SrunArguments& srun,
                                      const std::vector<uint32_t>& wanted,
                                      const std::vector<uint32_t>& excluded);

// Whether a word names a program that starts workers. It may be a whole script, as after `bash -c`.
bool NamesLauncher(const std::string& word);

// Whether the tasks look like the job's workers, and not like launchers or a helper.
bool TasksAreRanks(const JobView& job, const StepLayout& layout, const Words& command);

// Whether the step starts a launcher, such as torchrun, on every host.
bool TasksAreLaunchers(const JobView& job, const StepLayout& layout, const Words& command);

// Returns the SLURM_* variables that all the step's tasks get.
Environment StepVariables(const JobView& job, const SrunArguments& srun, const StepLayout& layout,
                          uint64_t step_id);

// Returns those of one task.
Environment StepTaskVariables(const JobView& job, const StepLayout& layout, uint32_t node,
                              uint32_t local_task);

// Fills in the %j, %t and so on of --output and --error, from a task's variables.
std::string ExpandFilePattern(const std::string& pattern, const Environment& task);

}  // namespace muster
