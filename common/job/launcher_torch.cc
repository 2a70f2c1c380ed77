// `launcher: torch`: a process for each rank, with the variables that torchrun would set.
#include "common/job/launcher.h"
#include "common/os/environment.h"

namespace muster {
namespace {

void AddTorchVariables(const v1::Assignment& assignment, v1::RankLaunch& launch) {
  AddRankVariables(assignment, launch);
  const v1::JobHost& host = assignment.host();
  Variables& env = *launch.mutable_env();
  AddVariable(env, "ROLE_WORLD_SIZE", assignment.world_size());
  AddVariable(env, "GROUP_RANK", host.machine_rank());
  AddVariable(env, "GROUP_WORLD_SIZE", assignment.host_count());
  AddVariable(env, "ROLE_NAME", "default");
  AddVariable(env, "TORCHELASTIC_RUN_ID", assignment.job_id());
  AddVariable(env, "TORCHELASTIC_RESTART_COUNT", assignment.attempt_number() - 1);
  AddVariable(env, "TORCHELASTIC_MAX_RESTARTS", assignment.spec().restarts());
  // There is no torchrun to serve the store, so rank 0 must.
  AddVariable(env, "TORCHELASTIC_USE_AGENT_STORE", "False");
  AddVariable(*launch.mutable_default_env(), "TORCH_NCCL_ASYNC_ERROR_HANDLING", 1);
  if (host.rank_count() > 1) AddVariable(*launch.mutable_default_env(), "OMP_NUM_THREADS", 1);
  for (v1::RankPlan& rank : *launch.mutable_ranks()) {
    AddVariable(*rank.mutable_env(), "ROLE_RANK", rank.rank());
  }
}

}  // namespace

constexpr Launcher kTorchLauncher = {.name = "torch",
                                     .add_variables = AddTorchVariables,
                                     .uses_torch_dumps = true,
                                     .framework = "torch"};

}  // namespace muster
