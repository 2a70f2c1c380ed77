#include "agent/keeper/script/launch_request.h"

#include <algorithm>

#include "agent/attempts/mark.h"

namespace muster {

v1::RankLaunch RanksOf(const v1::StartRanks& start, const v1::LaunchBinding& binding) {
  v1::RankLaunch launch;
  for (const v1::StartRanks::Rank& asked : start.ranks()) {
    const uint32_t number = binding.first_rank() + launch.ranks_size();
    v1::RankPlan& rank = *launch.add_ranks();
    rank.set_rank(number);
    *rank.mutable_argv() = asked.argv();
    *rank.mutable_env() = asked.env();
    AddVariable(*rank.mutable_env(), "MUSTER_RANK", number);
  }
  return launch;
}

Inheritance InheritanceOf(const v1::StartRanks& start, const v1::LaunchOrder& order,
                          const v1::ScriptPlan& plan, const Inheritance& script, bool are_tasks) {
  Inheritance shared{
      .limits = script.limits, .cgroup = script.cgroup, .container = script.container};
  InheritFrom(start, shared);
  // What srun has started keeps the step's variables, as under Slurm.
  const bool is_of_step = are_tasks || shared.env.contains("SLURM_STEP_ID");
  std::erase_if(shared.env, [&](const auto& variable) {
    return !is_of_step &&
           std::ranges::any_of(plan.unset_in_ranks(), [&](const std::string& pattern) {
             return MatchesVariable(pattern, variable.first);
           });
  });
  shared.env[plan.gpu_variable()] = order.visible_gpus();
  // By this mark the agent finds the job's processes if the keeper dies.
  if (const auto mark = script.env.find(kMarkVariable); mark != script.env.end()) {
    shared.env[kMarkVariable] = mark->second;
  }
  return shared;
}

}  // namespace muster
