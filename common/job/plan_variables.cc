#include "common/job/plan_variables.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"

#include "common/base/address.h"
#include "common/job/job_spec.h"

namespace muster {
namespace {

// Left by a platform or a profile. Frameworks would take these for the job's own shape.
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
};

// What torchrun would set.
void AddTorchVariables(const v1::Assignment& assignment, v1::RankLaunch& launch) {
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

// Paddle tells ranks apart by these. Its collectives meet at the master, and do not bind them.
std::string PaddleEndpoint(const v1::JobHost& host, uint32_t rank) {
  constexpr uint32_t kFirstPort = 6070;
  return Endpoint{.host = host.address(), .port = static_cast<uint16_t>(kFirstPort + (rank % 8192))}
      .ToString();
}

// What paddle.distributed.launch would set.
void AddPaddleVariables(const v1::Assignment& assignment, v1::RankLaunch& launch) {
  const v1::JobHost& host = assignment.host();
  std::vector<std::string> endpoints;
  for (const v1::JobHost& peer : assignment.peers()) {
    for (uint32_t i = 0; i < peer.rank_count(); ++i) {
      endpoints.push_back(PaddleEndpoint(peer, peer.first_rank() + i));
    }
  }
  Variables& env = *launch.mutable_env();
  AddVariable(env, "PADDLE_MASTER",
              absl::StrCat(assignment.master_addr(), ":", assignment.master_port()));
  AddVariable(env, "PADDLE_GLOBAL_SIZE", assignment.world_size());
  AddVariable(env, "PADDLE_TRAINERS_NUM", assignment.world_size());
  AddVariable(env, "PADDLE_LOCAL_SIZE", host.rank_count());
  AddVariable(env, "PADDLE_NNODES", assignment.host_count());
  AddVariable(env, "PADDLE_TRAINER_ENDPOINTS", absl::StrJoin(endpoints, ","));
  if (host.gpu_ids().empty()) {
    AddVariable(*launch.mutable_default_env(), "PADDLE_DISTRI_BACKEND", "gloo");
  }
  for (v1::RankPlan& rank : *launch.mutable_ranks()) {
    Variables& own = *rank.mutable_env();
    const uint32_t local = rank.rank() - host.first_rank();
    AddVariable(own, "PADDLE_GLOBAL_RANK", rank.rank());
    AddVariable(own, "PADDLE_TRAINER_ID", rank.rank());
    AddVariable(own, "PADDLE_LOCAL_RANK", local);
    AddVariable(own, "PADDLE_RANK_IN_NODE", local);
    AddVariable(own, "PADDLE_CURRENT_ENDPOINT", PaddleEndpoint(host, rank.rank()));
    if (host.gpu_ids().empty()) continue;
    // An index among the visible devices.
    AddVariable(own,
                assignment.vendor() == v1::ASCEND ? "FLAGS_selected_npus" : "FLAGS_selected_gpus",
                GpusOfRank(host, rank.rank()).first);
  }
}

// What launch scripts read.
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

const char* VisibleDevicesVariable(v1::Vendor vendor) {
  if (vendor == v1::AMD) return "ROCR_VISIBLE_DEVICES";
  return vendor == v1::ASCEND ? "ASCEND_RT_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
}

Variables MusterVariables(const v1::Assignment& assignment) {
  const v1::JobHost& host = assignment.host();
  Variables env;
  const v1::Notice& notice = assignment.spec().notice();
  const bool notifies = assignment.spec().has_notice();
  AddVariable(env, "MUSTER_JOB_ID", notifies ? notice.job_id() : assignment.job_id());
  AddVariable(env, "MUSTER_ATTEMPT", notifies ? notice.attempt() : assignment.attempt_number());
  AddVariable(env, "MUSTER_HOST", host.name());
  AddVariable(env, "MUSTER_MACHINE_RANK", host.machine_rank());
  AddVariable(env, "MUSTER_NUM_MACHINES", assignment.host_count());
  AddVariable(env, "MUSTER_GPUS_PER_HOST", host.gpu_ids_size());
  AddVariable(env, "MUSTER_RANKS_PER_HOST", assignment.spec().ranks_per_host());
  AddVariable(env, "MASTER_ADDR", assignment.master_addr());
  AddVariable(env, "MASTER_PORT", assignment.master_port());

  std::vector<std::string> ids(host.gpu_ids().begin(), host.gpu_ids().end());
  if (assignment.vendor() == v1::ASCEND) {
    // Its runtime takes them only in rising order.
    std::ranges::sort(ids, {}, [](const std::string& id) { return std::pair(id.size(), id); });
  }
  // Empty for a CPU job, which must not see the GPUs of others.
  AddVariable(env, VisibleDevicesVariable(assignment.vendor()), absl::StrJoin(ids, ","));
  // By default CUDA numbers the fastest first, which need not be as Muster or nvidia-smi does.
  if (assignment.vendor() == v1::NVIDIA && !ids.empty()) {
    AddVariable(env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  }
  return env;
}

void AddLauncherVariables(const v1::Assignment& assignment, v1::Plan& plan) {
  plan.mutable_unset()->Assign(kStale.begin(), kStale.end());
  v1::RankLaunch& launch = *plan.mutable_launch();
  // So that a native crash shows where Python was.
  AddVariable(*launch.mutable_default_env(), "PYTHONFAULTHANDLER", 1);
  const std::string& launcher = assignment.spec().launcher();
  if (launcher != "paddle") {
    AddVariable(*launch.mutable_default_env(), "TORCH_NCCL_DUMP_ON_TIMEOUT", 1);
  }
  if (launcher == "host") {
    AddHostVariables(assignment, launch);
    return;
  }
  const v1::JobHost& host = assignment.host();
  AddVariable(*launch.mutable_env(), "WORLD_SIZE", assignment.world_size());
  AddVariable(*launch.mutable_env(), "LOCAL_WORLD_SIZE", host.rank_count());
  AddVariable(*launch.mutable_env(), "NODE_RANK", host.machine_rank());
  for (v1::RankPlan& rank : *launch.mutable_ranks()) {
    AddVariable(*rank.mutable_env(), "RANK", rank.rank());
    AddVariable(*rank.mutable_env(), "LOCAL_RANK", rank.rank() - host.first_rank());
  }
  launcher == "paddle" ? AddPaddleVariables(assignment, launch)
                       : AddTorchVariables(assignment, launch);
}

}  // namespace muster
