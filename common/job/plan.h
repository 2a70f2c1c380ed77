// Turns a host's assignment into exactly what its keeper is to run.
#pragma once

#include "absl/time/time.h"

#include "proto/agent.pb.h"
#include "proto/keeper.pb.h"

namespace muster {

// Where a shell command takes further arguments.
inline constexpr char kAllArguments[] = "\"$@\"";

inline constexpr char kHostPath[] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The name of the hook's folder on a host starts with this.
inline constexpr char kHookFolderPrefix[] = "muster-hook-";

v1::Plan MakePlan(const v1::Assignment& assignment, const v1::Account& account, absl::Time now);

// Returns the assignment's job or, for a notice or a spare, the job that it is for.
uint64_t ServedJob(const v1::Assignment& assignment);

}  // namespace muster
