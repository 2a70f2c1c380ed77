// `launcher: host`: one process on each host, with the variables that launch scripts read.
#include "common/job/launcher.h"
#include "common/os/environment.h"

namespace muster {
namespace {

void AddHostVariables(const v1::Assignment& assignment, v1::RankLaunch& launch) {
  Variables& env = *launch.mutable_env();
  // torchrun takes the default of each flag from PET_ and the flag's name.
  for (const char* prefix : {"", "PET_"}) {
    AddVariable(env, absl::StrCat(prefix, "NNODES"), assignment.host_count());
    AddVariable(env, absl::StrCat(prefix, "NODE_RANK"), assignment.host().machine_rank());
    AddVariable(env, absl::StrCat(prefix, "NPROC_PER_NODE"), assignment.spec().ranks_per_host());
  }
  AddVariable(env, "PET_MASTER_ADDR", assignment.master_addr());
  AddVariable(env, "PET_MASTER_PORT", assignment.master_port());
}

}  // namespace

constexpr Launcher kHostLauncher = {.name = "host",
                                    .add_variables = AddHostVariables,
                                    .one_process_per_host = true,
                                    .uses_torch_dumps = true,
                                    .framework = "torch"};

}  // namespace muster
