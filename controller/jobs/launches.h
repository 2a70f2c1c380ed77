// Answers the launchers inside a job's script. Each host's launcher makes a wish. Once all have,
// their workers become one world, with the job's hosts, master and GPUs in place of the script's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

#include "controller/blame/verdict.h"
#include "proto/records.pb.h"

namespace muster {

struct LaunchDecision {
  // The machine ranks whose assignment has a new `launch`, to be sent to them.
  std::vector<int> answered;
  // Empty if there is nothing to warn of.
  std::string warning;
  std::optional<Verdict> failure;
  // If wishes are left open: how long they may have waited before the decision changes.
  absl::Duration patience = absl::InfiniteDuration();
};

// Answers what can be answered, in `attempt`. The hosts' reports have not changed for `waited`.
LaunchDecision DecideLaunch(const v1::JobSpec& spec, v1::AttemptRecord& attempt,
                            absl::Duration waited);

// Returns whether the host has been given an answer that it has yet to act on.
bool HasLaunchToCarryOut(const v1::AssignmentRecord& assignment);

// Returns a sentence for the status on which hosts wait for which, or "" if none waits.
std::string DescribeOpenWishes(const v1::AttemptRecord& attempt);

}  // namespace muster
