#pragma once

#include "absl/status/status.h"

#include "ctl/launchers/job_draft.h"

namespace muster {

// Settles what each rank runs. Under `launcher: auto`, a known launcher's line fills the job's
// unset keys and becomes its workers' own command.
absl::Status ResolveLaunch(JobDraft& draft);

}  // namespace muster
