// A task is a command that Muster runs on a host for a job, such as its `notify` or a probe of
// `ctl check`. It is sent as an unlisted job spec, so it has logs and a time limit like any job.
#pragma once

#include <string>
#include <vector>

#include "absl/time/time.h"

#include "proto/job.pb.h"

namespace muster {

struct Task {
  // How much of the job a task gets. All but the last run as one process on one host.
  enum class Scope {
    // The job's variables. The task starts in the job's folder if the host has it, or else in /.
    kVariables,
    // The same, and the job's venv or conda environment.
    kActivation,
    // All that prepares a host for the job: also its upload, setup, prechecks and launcher's step.
    kPreparation,
    // The same on all the job's hosts, with its GPUs and ranks. Only the command differs.
    kWholeJob,
  };

  std::string name;
  // What logs and statuses show as the command.
  std::string typed;
  // The bash to run.
  std::string script;
  Scope scope = Scope::kVariables;
  // Where the one process runs. With no host, the controller chooses. With no ids, it has no GPUs.
  std::string host;
  std::vector<std::string> gpu_ids;
  absl::Duration time_limit;
  absl::Duration stop_grace;
};

// Returns the spec that runs the task. It never restarts, notifies, or counts as hung.
v1::JobSpec MakeTask(const v1::JobSpec& job, const Task& task);

}  // namespace muster
