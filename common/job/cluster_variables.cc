#include "common/job/cluster_variables.h"

#include <algorithm>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_join.h"

#include "common/job/host_ranges.h"

namespace muster {
namespace {

// Returns a function that adds a variable, unless the job sets it.
auto AdderTo(Variables& env, const v1::JobSpec& spec) {
  return [&env, &spec](absl::string_view name, const absl::AlphaNum& value) {
    const auto same = [&](const v1::Variable& own) { return own.name() == name; };
    if (std::ranges::none_of(spec.env(), same)) AddVariable(env, name, value);
  };
}

std::string NodeList(const v1::Assignment& assignment) {
  std::vector<std::string> names;
  for (const v1::JobHost& peer : assignment.peers()) names.push_back(peer.name());
  return CompressHosts(names);
}

// Slurm writes the same count for three hosts as "8(x3)".
std::string OnEachHost(uint32_t count, uint32_t hosts) {
  return hosts == 1 ? absl::StrCat(count) : absl::StrCat(count, "(x", hosts, ")");
}

}  // namespace

void AddSlurmVariables(const v1::Assignment& assignment, bool as_task, Variables& env) {
  const v1::JobSpec& spec = assignment.spec();
  const v1::JobHost& host = assignment.host();
  const uint32_t hosts = assignment.host_count();
  const std::string nodes = NodeList(assignment);
  const auto add = AdderTo(env, spec);
  add("SLURM_JOB_ID", assignment.job_id());
  add("SLURM_JOBID", assignment.job_id());
  add("SLURM_JOB_NAME", spec.name());
  add("SLURM_JOB_USER", assignment.user());
  add("SLURM_JOB_NODELIST", nodes);
  add("SLURM_NODELIST", nodes);
  add("SLURM_JOB_NUM_NODES", hosts);
  add("SLURM_NNODES", hosts);
  add("SLURMD_NODENAME", host.name());
  add("SLURM_NODEID", host.machine_rank());
  add("SLURM_PROCID", host.machine_rank());
  add("SLURM_LOCALID", 0);
  add("SLURM_CPUS_ON_NODE", std::thread::hardware_concurrency());
  if (assignment.attempt_number() > 1) add("SLURM_RESTART_COUNT", assignment.attempt_number() - 1);
  if (!host.gpu_ids().empty()) {
    add("SLURM_GPUS_ON_NODE", host.gpu_ids_size());
    add("SLURM_GPUS_PER_NODE", host.gpu_ids_size());
    add("SLURM_JOB_GPUS", absl::StrJoin(host.gpu_ids(), ","));
  }

  // As under sbatch, a script that asks for no number of tasks is told none.
  const uint32_t tasks = as_task ? 1 : spec.launch().tasks_per_host();
  add("SLURM_TASKS_PER_NODE", OnEachHost(std::max(tasks, 1U), hosts));
  if (tasks > 0) {
    add("SLURM_NTASKS_PER_NODE", tasks);
    add("SLURM_NTASKS", tasks * hosts);
    add("SLURM_NPROCS", tasks * hosts);
  }
  // SLURM_STEP_ID is left out: a program that merely loads Open MPI would look for Slurm's PMI.
  if (as_task) {
    add("SLURM_STEP_NODELIST", nodes);
    add("SLURM_STEP_NUM_NODES", hosts);
    add("SLURM_STEP_NUM_TASKS", hosts);
    add("SLURM_STEP_TASKS_PER_NODE", OnEachHost(1, hosts));
  }
}

void AddSubmitFolder(const v1::JobSpec& spec, const std::string& workdir, Variables& env) {
  AdderTo(env, spec)("SLURM_SUBMIT_DIR", workdir.starts_with('/') ? workdir : ".");
}

void AddMpiVariables(const v1::Assignment& assignment, Variables& env) {
  const auto add = AdderTo(env, assignment.spec());
  add("OMPI_MCA_ras", "^slurm");
  add("OMPI_MCA_plm", "^slurm");
  add("PRTE_MCA_ras", "^slurm");
  add("PRTE_MCA_plm", "^slurm");
  add("HYDRA_RMK", "user");
  add("HYDRA_LAUNCHER", "ssh");
  // Hydra would give every host the first one's variables, with its list of GPUs.
  add("HYDRA_ENV", "none");
  add("I_MPI_HYDRA_BOOTSTRAP", "ssh");
}

}  // namespace muster
