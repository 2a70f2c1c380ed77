#include "common/plan.h"

#include <string>

#include "absl/strings/str_join.h"

#include "common/environment.h"
#include "common/launchers/launcher.h"
#include "common/status.h"
#include "common/text.h"

namespace muster {
namespace {

constexpr char kHostPath[] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

Variables MusterVariables(const v1::Assignment& assignment) {
  const v1::JobHost& host = assignment.host();
  Variables env;
  AddVariable(env, "MUSTER_JOB_ID", assignment.job_id());
  AddVariable(env, "MUSTER_ATTEMPT", assignment.attempt_number());
  AddVariable(env, "MUSTER_HOST", host.name());
  AddVariable(env, "MUSTER_MACHINE_RANK", host.machine_rank());
  AddVariable(env, "MUSTER_NUM_MACHINES", assignment.host_count());
  AddVariable(env, "MUSTER_GPUS_PER_HOST", host.gpu_ids_size());
  AddVariable(env, "MASTER_ADDR", assignment.master_addr());
  AddVariable(env, "MASTER_PORT", assignment.master_port());
  // Empty for a CPU job, which must not see the GPUs of others.
  AddVariable(env, "CUDA_VISIBLE_DEVICES", absl::StrJoin(host.gpu_ids(), ","));
  return env;
}

Variables BaseVariables(const v1::JobSpec& spec, const v1::Plan& plan) {
  Variables env;
  AddVariable(env, "HOME", plan.account().home());
  AddVariable(env, "USER", plan.account().name());
  AddVariable(env, "LOGNAME", plan.account().name());
  AddVariable(env, "SHELL", plan.account().shell());
  AddVariable(env, "PATH", kHostPath);
  AddVariable(env, "PWD", plan.workdir());
  AddVariable(env, "PYTHONUNBUFFERED", 1);
  for (const v1::Variable& variable : spec.inherited_env()) {
    *env.Add() = variable;
    if (variable.name() == "PATH") absl::StrAppend(env.rbegin()->mutable_value(), ":", kHostPath);
  }
  env.MergeFrom(plan.env());
  return env;
}

// A login shell's profile may reset PATH, other variables and the folder. This puts back the job's.
std::string LoginPreamble(const v1::JobSpec& spec, const v1::Plan& plan) {
  std::string script;
  for (const v1::Variable& variable : spec.inherited_env()) {
    absl::StrAppend(&script, "export ", variable.name(), "=", ShellQuote(variable.value()),
                    variable.name() == "PATH" ? R"(:"$PATH")" : "", "\n");
  }
  for (const v1::Variable& variable : plan.env()) {
    absl::StrAppend(&script, "export ", variable.name(), "=", ShellQuote(variable.value()), "\n");
  }
  return absl::StrCat(script, "cd ", ShellQuote(plan.workdir()), " || exit\n");
}

void AddRanks(const v1::JobHost& host, const v1::Command& command, v1::Plan& plan) {
  for (uint32_t local = 0; local < host.rank_count(); ++local) {
    v1::RankPlan& rank = *plan.add_ranks();
    rank.set_rank(host.first_rank() + local);
    if (command.has_argv()) {
      *rank.mutable_argv() = command.argv().words();
    } else {
      for (const char* word : {"/bin/bash", "-o", "pipefail", "-c"}) rank.add_argv(word);
      rank.add_argv(command.shell());
    }
  }
  if (command.has_argv()) plan.add_programs(command.argv().words(0));
}

}  // namespace

absl::StatusOr<v1::Plan> MakePlan(const v1::Assignment& assignment, const v1::Account& account) {
  const v1::JobSpec& spec = assignment.spec();
  ASSIGN_OR_RETURN(const Launcher launcher, FindLauncher(spec.launcher()));
  v1::Plan plan;
  *plan.mutable_account() = account;
  plan.set_machine_rank(assignment.host().machine_rank());
  plan.set_workdir(spec.workdir().starts_with('~') ? account.home() + spec.workdir().substr(1)
                                                   : spec.workdir());
  plan.set_stop_signal(spec.stop_signal());
  *plan.mutable_failure_grace() = spec.failure_grace();

  *plan.mutable_env() = spec.env();
  plan.mutable_env()->MergeFrom(MusterVariables(assignment));
  *plan.mutable_base_env() = BaseVariables(spec, plan);
  if (!spec.setup().empty()) {
    v1::Step& step = *plan.add_steps();
    step.set_name("setup");
    step.set_script(spec.setup());
    step.set_login(true);
    step.set_preamble(LoginPreamble(spec, plan));
    step.set_inherited(true);
  }
  AddRanks(assignment.host(), spec.command(), plan);
  launcher.add_variables(assignment, plan);
  return plan;
}

}  // namespace muster
