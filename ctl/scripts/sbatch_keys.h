#pragma once

#include "absl/status/status.h"

#include "ctl/launchers/job_draft.h"
#include "ctl/scripts/sbatch_lines.h"

namespace muster {

// Fills the keys that the job leaves unset. It refuses an option that would change the result and
// cannot be honoured, and warns once of those that only mean something at a Slurm site.
// `starts_tasks` says whether the script runs srun or mpirun.
absl::Status ApplySbatchLines(const SbatchLines& lines, bool starts_tasks, JobDraft& draft);

}  // namespace muster
