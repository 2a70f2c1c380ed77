// Turns what a launcher asks for into what the keeper starts.
#pragma once

#include "agent/keeper/process/spawn.h"
#include "proto/agent.pb.h"
#include "proto/job_socket.pb.h"
#include "proto/keeper.pb.h"

namespace muster {

// Returns the ranks' commands and their own variables.
v1::RankLaunch RanksOf(const v1::StartRanks& start, const v1::LaunchBinding& binding);

// Returns what the ranks share. `script` is what the job's script was started with. Tasks of srun's
// keep the variables that a launcher's workers lose.
Inheritance InheritanceOf(const v1::StartRanks& start, const v1::LaunchOrder& order,
                          const v1::ScriptPlan& plan, const Inheritance& script, bool are_tasks);

}  // namespace muster
