// The job file's `resume`.
#pragma once

#include "ctl/job_file/keys.h"

namespace muster {

absl::Status ReadResume(const YamlNode& value, JobDraft& draft);

// Puts "$@" where a shell command is to get the checkpoint's arguments. Call it once the command is
// final.
absl::Status MakeRoomForResume(JobDraft& draft);

}  // namespace muster
