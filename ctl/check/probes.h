// `ctl check` learns about hosts by running tasks there, so it sees what workers would see.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "ctl/client/client.h"

namespace muster {

struct ProbeResult {
  // Why the job failed, or "".
  std::string failure;
  // From its lines of the form "fact NAME VALUE".
  std::map<std::string, std::string> facts;
};

// Limits, disks and reach. `peers` are the addresses to try.
v1::JobSpec HostProbe(const std::string& host, const std::vector<std::string>& peers);

// The job's own preparation, then the same and the versions of Python and the frameworks.
v1::JobSpec JobProbe(const v1::Assignment& assignment, bool take_gpus);

// The whole job, with an all-reduce through its framework in place of its command.
v1::JobSpec AllReduceProbe(const v1::JobSpec& spec);

// Runs them side by side. One that cannot start at once is cancelled.
absl::StatusOr<std::vector<ProbeResult>> RunProbes(Client& client,
                                                   const std::vector<v1::JobSpec>& probes);

inline constexpr char kNoRoom[] = "its GPUs or its port are in use";

}  // namespace muster
