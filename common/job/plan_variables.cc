#include "common/job/plan_variables.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "common/job/launcher.h"
#include "common/job/plan.h"
#include "common/job/plan_services.h"

namespace muster {
namespace {

// These are unset for every rank. A platform or a profile may have left them, and frameworks would
// take them for this job's ranks, hosts and GPUs.
constexpr std::array kStale = {
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "LOCAL_WORLD_SIZE",
    "NNODES",
    "NPROC_PER_NODE",
    "PET_*",
    "TORCHELASTIC_*",
    "PADDLE_TRAINER*",
    "SLURM_PROCID",
    "SLURM_LOCALID",
    "SLURM_NODEID",
    "SLURM_NTASKS*",
    "SLURM_NPROCS",
    "SLURM_NNODES",
    "SLURM_NODELIST",
    "SLURM_JOB_NODELIST",
    "SLURM_JOB_NUM_NODES",
    "SLURM_TASKS_PER_NODE",
    "SLURM_STEP*",
    "OMPI_COMM_WORLD_*",
    "PMI_*",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "MUSTER_CHECKPOINT",
};

}  // namespace

const char* VisibleDevicesVariable(v1::Vendor vendor) {
  if (vendor == v1::AMD) return "ROCR_VISIBLE_DEVICES";
  return vendor == v1::ASCEND ? "ASCEND_RT_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
}

void AddGpuVariables(v1::Vendor vendor,
                     const google::protobuf::RepeatedPtrField<std::string>& gpu_ids,
                     Variables& env) {
  std::vector<std::string> ids(gpu_ids.begin(), gpu_ids.end());
  if (vendor == v1::ASCEND) {
    // Ascend's runtime accepts device ids only in rising order.
    std::ranges::sort(ids, {}, [](const std::string& id) { return std::pair(id.size(), id); });
  }
  // Empty for a CPU job, which must not see the GPUs of others.
  AddVariable(env, VisibleDevicesVariable(vendor), absl::StrJoin(ids, ","));
  // By default CUDA numbers the fastest first, which need not be as Muster or nvidia-smi does.
  if (vendor == v1::NVIDIA && !ids.empty()) AddVariable(env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
}

Variables JobVariables(const v1::Assignment& assignment) {
  Variables env = assignment.spec().env();
  const auto& gpus = assignment.host().gpu_ids();
  for (v1::Variable& variable : env) {
    if (assignment.vendor() != v1::AMD ||
        (variable.name() != "HIP_VISIBLE_DEVICES" && variable.name() != "CUDA_VISIBLE_DEVICES") ||
        !std::ranges::is_permutation(SplitList(variable.value()), gpus)) {
      continue;
    }
    // It has chosen the job's GPUs, and HIP applies it again, within ROCR_VISIBLE_DEVICES.
    std::vector<int> all(gpus.size());
    std::iota(all.begin(), all.end(), 0);
    variable.set_value(absl::StrJoin(all, ","));
  }
  return env;
}

Variables CountsIn(const Variables& env) {
  Variables counts;
  for (const v1::Variable& variable : env) {
    if (variable.name() == "NNODES" || variable.name() == "NPROC_PER_NODE") {
      *counts.Add() = variable;
    }
  }
  return counts;
}

Variables MusterVariables(const v1::Assignment& assignment) {
  const v1::JobHost& host = assignment.host();
  Variables env;
  const v1::Notice& notice = assignment.spec().notice();
  const bool notifies = assignment.spec().has_notice();
  AddVariable(env, "MUSTER_JOB_ID", ServedJob(assignment));
  AddVariable(env, "MUSTER_ATTEMPT", notifies ? notice.attempt() : assignment.attempt_number());
  AddVariable(env, "MUSTER_HOST", host.name());
  if (!assignment.host_names().empty()) AddVariable(env, "MUSTER_HOSTS", assignment.host_names());
  AddVariable(env, "MUSTER_MACHINE_RANK", host.machine_rank());
  AddVariable(env, "MUSTER_NUM_MACHINES", assignment.host_count());
  AddVariable(env, "MUSTER_GPUS_PER_HOST", host.gpu_ids_size());
  AddVariable(env, "MUSTER_RANKS_PER_HOST", assignment.spec().ranks_per_host());
  AddVariable(env, "MASTER_ADDR", assignment.master_addr());
  AddVariable(env, "MASTER_PORT", assignment.master_port());
  AddGpuVariables(assignment.vendor(), host.gpu_ids(), env);
  AddServiceAddresses(assignment, env);
  return env;
}

void AddLauncherVariables(const v1::Assignment& assignment, v1::Plan& plan) {
  plan.mutable_unset()->Assign(kStale.begin(), kStale.end());
  v1::RankLaunch& launch = *plan.mutable_launch();
  // This makes Python print its stack when native code crashes.
  AddVariable(*launch.mutable_default_env(), "PYTHONFAULTHANDLER", 1);
  if (assignment.host().is_for_service()) return;
  const Launcher& launcher = LauncherOf(assignment.spec());
  if (launcher.uses_torch_dumps) {
    AddVariable(*launch.mutable_default_env(), "TORCH_NCCL_DUMP_ON_TIMEOUT", 1);
  }
  launcher.add_variables(assignment, launch);
}

}  // namespace muster
