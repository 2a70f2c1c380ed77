// What the verdicts on failures and on hangs share: naming a rank, and looking past the ranks that
// only complain of a peer.
#pragma once

#include <optional>
#include <vector>

#include "controller/blame/verdict.h"

namespace muster {

// Its message reads "rank 5 on sub1 (GPU 5) WHAT".
Verdict Accuse(const v1::AttemptRecord& attempt, const Finding& finding);

// An Xid on one of the attempt's GPUs between those times, as a finding against that GPU's rank.
std::optional<Finding> FindGpuFault(const v1::AttemptRecord& attempt, v1::Cause::Kind kind,
                                    absl::Time from, absl::Time to);

// Of ranks that others wait for: one that is stopped, has left a traceback, has exited with status
// 0, or is stuck in the kernel.
std::optional<Finding> FindAbsentee(const v1::JobRecord& job,
                                    const std::vector<v1::RankView>& views);

}  // namespace muster
