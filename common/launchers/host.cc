// `launcher: host`: the command runs once a host, with what launch scripts read.
#include "common/environment.h"
#include "common/job_spec.h"
#include "common/launchers/launcher.h"

namespace muster {
namespace {

void AddHostVariables(const v1::Assignment& assignment, v1::Plan& plan) {
  const v1::JobHost& host = assignment.host();
  const uint32_t workers = WorkerCount(assignment.spec().ranks_per_host(), host.gpu_ids_size());
  Variables& env = *plan.mutable_env();
  // torchrun takes the default of each flag from PET_ and the flag's name.
  for (const char* prefix : {"", "PET_"}) {
    AddVariable(env, absl::StrCat(prefix, "NNODES"), assignment.host_count());
    AddVariable(env, absl::StrCat(prefix, "NODE_RANK"), host.machine_rank());
    AddVariable(env, absl::StrCat(prefix, "NPROC_PER_NODE"), workers);
  }
  AddVariable(env, "PET_MASTER_ADDR", assignment.master_addr());
  AddVariable(env, "PET_MASTER_PORT", assignment.master_port());
}

}  // namespace

Launcher HostLauncher() {
  return {.name = "host", .once_a_host = true, .add_variables = AddHostVariables};
}

}  // namespace muster
