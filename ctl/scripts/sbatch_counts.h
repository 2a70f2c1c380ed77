#pragma once

#include "absl/status/status.h"

#include "ctl/launchers/job_draft.h"
#include "ctl/scripts/sbatch_options.h"

namespace muster {

// Fills the job's hosts, GPUs and ranks, where it has none of its own. A total such as --ntasks is
// shared among the script's own --nodes, so each host's share stays when the job has fewer hosts.
absl::Status ApplySbatchCounts(SbatchOptions& options, bool starts_tasks, JobDraft& draft);

// For a rerun with other counts, brings up to date what the lines had derived from the old ones.
void FollowNewCounts(const v1::JobSpec& earlier, v1::JobSpec& spec);

}  // namespace muster
