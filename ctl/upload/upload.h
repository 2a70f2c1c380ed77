// `upload: true`: sending a snapshot of the job's folder to the controller.
#pragma once

#include <string>

#include "absl/status/status.h"

#include "ctl/client/client.h"
#include "proto/job.pb.h"

namespace muster {

// Makes the job's `workdir` the source of an upload, and a new folder in `parent` its `workdir`.
void PlanUpload(const std::string& parent, v1::JobSpec& spec);

// Shows its progress, and completes the job's `upload`. Does nothing for a job without one.
// `script` is a path within the folder that is sent even if git ignores it, or "".
absl::Status SendUpload(Client& client, const std::string& script, v1::JobSpec& spec);

}  // namespace muster
