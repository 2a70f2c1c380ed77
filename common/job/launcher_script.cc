// `launcher: script` and `launcher: head`: a person's own launch script, with the variables by
// which the platforms that it was written for describe a job.

#include <initializer_list>

#include "absl/strings/str_join.h"

#include "common/base/address.h"
#include "common/job/cluster_variables.h"
#include "common/job/launcher.h"
#include "common/job/plan_variables.h"
#include "common/os/environment.h"

namespace muster {
namespace {

// Besides the usual names, these are Volcano Engine's MLP_, ByteDance's ARNOLD_, Baseten's BT_ and
// SkyPilot's. They are only defaults, since a job may mean something else by them.
void AddPlatformVariables(const v1::Assignment& assignment, Variables& env) {
  const auto add = [&](const absl::AlphaNum& value, std::initializer_list<const char*> names) {
    for (const char* name : names) AddVariable(env, name, value);
  };
  add(assignment.host_count(), {"NUM_NODES", "NUM_MACHINES", "PADDLE_NNODES", "MLP_WORKER_NUM",
                                "ARNOLD_WORKER_NUM", "BT_GROUP_SIZE", "SKYPILOT_NUM_NODES"});
  add(assignment.host().machine_rank(),
      {"MACHINE_RANK", "MLP_ROLE_INDEX", "ARNOLD_ID", "BT_NODE_RANK", "SKYPILOT_NODE_RANK"});
  add(assignment.spec().ranks_per_host(),
      {"GPUS_PER_NODE", "MLP_WORKER_GPU", "MLP_GPU", "ARNOLD_WORKER_GPU", "BT_NUM_GPUS",
       "SKYPILOT_NUM_GPUS_PER_NODE"});
  add(assignment.master_addr(), {"MLP_WORKER_0_HOST", "ARNOLD_WORKER_0_HOST", "BT_LEADER_ADDR"});
  add(assignment.master_port(), {"MLP_WORKER_0_PORT", "ARNOLD_WORKER_0_PORT"});
  add(Endpoint{.host = assignment.master_addr(),
               .port = static_cast<uint16_t>(assignment.master_port())}
          .ToString(),
      {"PADDLE_MASTER"});
  // LLaMA-Factory otherwise starts no launcher on a host with one GPU or none.
  if (assignment.world_size() > 1) add(1, {"FORCE_TORCHRUN"});
}

void AddSharedVariables(const v1::Assignment& assignment, v1::RankLaunch& launch) {
  kHostLauncher.add_variables(assignment, launch);
  AddPlatformVariables(assignment, *launch.mutable_default_env());
  // With no TERM, `clear` and `tput` fail, which ends a script that has `set -e`.
  AddVariable(*launch.mutable_default_env(), "TERM", "xterm");
  Variables& env = *launch.mutable_env();
  AddMpiVariables(assignment, env);
  AddVariable(env, "MUSTER_LAUNCHER", assignment.spec().launcher());
  AddVariable(env, "MUSTER_RESTARTS", assignment.spec().restarts());
  AddVariable(env, "MUSTER_GPU_VARIABLE", VisibleDevicesVariable(assignment.vendor()));
  AddVariable(env, "MUSTER_HOST_ADDRESSES",
              absl::StrJoin(assignment.peers(), ",", [](std::string* out, const v1::JobHost& peer) {
                *out += peer.address();
              }));
}

void AddScriptVariables(const v1::Assignment& assignment, v1::RankLaunch& launch) {
  AddSharedVariables(assignment, launch);
  // On Kubeflow and its kin, which also run a script once a host, these two count hosts.
  AddVariable(*launch.mutable_env(), "WORLD_SIZE", assignment.host_count());
  AddVariable(*launch.mutable_env(), "RANK", assignment.host().machine_rank());
  AddSlurmVariables(assignment, /*as_task=*/true, *launch.mutable_env());
}

void AddHeadVariables(const v1::Assignment& assignment, v1::RankLaunch& launch) {
  AddSharedVariables(assignment, launch);
  AddSlurmVariables(assignment, /*as_task=*/false, *launch.mutable_env());
  // This sends the real pdcp and rpdcp through the stand-in for ssh. They would otherwise try rsh.
  AddVariable(*launch.mutable_default_env(), "PDSH_RCMD_TYPE", "ssh");
}

}  // namespace

constexpr Launcher kScriptLauncher = {.name = "script",
                                      .add_variables = AddScriptVariables,
                                      .runs_script = true,
                                      .needs_peers = true,
                                      .uses_torch_dumps = true,
                                      .framework = "torch"};

constexpr Launcher kHeadLauncher = {.name = "head",
                                    .add_variables = AddHeadVariables,
                                    .runs_script = true,
                                    .has_head = true,
                                    .needs_peers = true,
                                    .uses_torch_dumps = true,
                                    .framework = "torch"};

}  // namespace muster
