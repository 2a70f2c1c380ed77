// `launcher: torch`: the command runs once a rank, with what torchrun would set.
#include "common/environment.h"
#include "common/launchers/launcher.h"

namespace muster {
namespace {

void AddTorchVariables(const v1::Assignment& assignment, v1::Plan& plan) {
  const v1::JobHost& host = assignment.host();
  Variables& env = *plan.mutable_env();
  AddVariable(env, "WORLD_SIZE", assignment.world_size());
  AddVariable(env, "ROLE_WORLD_SIZE", assignment.world_size());
  AddVariable(env, "LOCAL_WORLD_SIZE", host.rank_count());
  AddVariable(env, "NODE_RANK", host.machine_rank());
  AddVariable(env, "GROUP_RANK", host.machine_rank());
  AddVariable(env, "GROUP_WORLD_SIZE", assignment.host_count());
  AddVariable(env, "ROLE_NAME", "default");
  AddVariable(env, "TORCHELASTIC_RUN_ID", assignment.job_id());
  AddVariable(env, "TORCHELASTIC_RESTART_COUNT", assignment.attempt_number() - 1);
  AddVariable(env, "TORCHELASTIC_MAX_RESTARTS", 0);
  // There is no torchrun to serve the store, so rank 0 must.
  AddVariable(env, "TORCHELASTIC_USE_AGENT_STORE", "False");
  AddVariable(*plan.mutable_default_env(), "TORCH_NCCL_ASYNC_ERROR_HANDLING", 1);
  if (host.rank_count() > 1) AddVariable(*plan.mutable_default_env(), "OMP_NUM_THREADS", 1);
  for (v1::RankPlan& rank : *plan.mutable_ranks()) {
    AddVariable(*rank.mutable_env(), "RANK", rank.rank());
    AddVariable(*rank.mutable_env(), "ROLE_RANK", rank.rank());
    AddVariable(*rank.mutable_env(), "LOCAL_RANK", rank.rank() - host.first_rank());
  }
}

}  // namespace

Launcher TorchLauncher() { return {.name = "torch", .add_variables = AddTorchVariables}; }

}  // namespace muster
