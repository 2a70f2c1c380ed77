#pragma once

#include "absl/status/status.h"

#include "ctl/client.h"

namespace muster {

// Prints what each host would run, with secrets hidden.
absl::Status PrintDryRun(Client& client, const v1::JobSpec& spec);

}  // namespace muster
