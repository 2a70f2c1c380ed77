// What an srun command line asks for.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

// A number that was not given is 0, and a text is empty.
struct SrunArguments {
  uint32_t least_hosts = 0;
  uint32_t most_hosts = 0;
  uint32_t tasks = 0;
  uint32_t tasks_per_host = 0;
  uint32_t relative = 0;
  uint32_t cpus_per_task = 0;
  uint32_t gpus_per_task = 0;
  // It asks for GPUs or is exclusive, so Slurm would keep other steps off what it uses.
  bool asks_for_resources = false;
  bool overlaps = false;
  // Each is a list of hosts or, if it has a slash, a file of them.
  std::string hosts;
  std::string excluded;

  std::string exported;
  std::string gpu_bind;
  std::string propagated;
  std::string folder;
  std::string job_name;
  // Patterns of file names.
  std::string output;
  std::string error;
  bool appends = false;
  bool labels_lines = false;
  bool without_input = false;
  // Slurm's own default is false. A step that has lost a task would then hang for ever.
  bool kills_on_bad_exit = true;
  // How long the other tasks may go on after the first has ended.
  absl::Duration wait = absl::InfiniteDuration();
  bool wants_version = false;
  Words command;
};

absl::StatusOr<SrunArguments> ParseSrunArguments(const Words& words);

}  // namespace muster
