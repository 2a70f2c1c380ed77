#include "common/job/plan.h"

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

#include "common/base/text.h"
#include "common/job/cluster_variables.h"
#include "common/job/job_spec.h"
#include "common/job/launcher.h"
#include "common/job/plan_container.h"
#include "common/job/plan_services.h"
#include "common/job/plan_steps.h"
#include "common/job/plan_variables.h"
#include "common/job/services.h"
#include "common/os/account.h"

namespace muster {
namespace {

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
  return env;
}

// A script leaves the checkpoint's arguments to its launchers' workers, unless its command asks.
bool TakesArguments(const v1::JobSpec& spec) {
  return spec.has_resume() &&
         (!LauncherOf(spec).runs_script || absl::StrContains(spec.launch().typed(), kAllArguments));
}

v1::RankLaunch LaunchOf(const v1::JobHost& host, const v1::Command& command, bool takes_arguments) {
  v1::RankLaunch launch;
  *launch.mutable_argv() = ArgvOf(command);
  // It is the shell's $0. The checkpoint's arguments may follow.
  if (!command.has_argv() && takes_arguments) launch.add_argv("/bin/bash");
  for (uint32_t local = 0; local < host.rank_count(); ++local) {
    launch.add_ranks()->set_rank(host.first_rank() + local);
  }
  return launch;
}

// Makes the plan's launch the script's. Its ranks come later, from the launchers that it starts.
void PlanScript(const v1::Assignment& assignment, v1::Plan& plan) {
  plan.mutable_launch()->clear_ranks();
  AddSubmitFolder(assignment.spec(), plan.workdir(), *plan.mutable_launch()->mutable_env());
  v1::ScriptPlan& script = *plan.mutable_script();
  script.set_gpu_variable(VisibleDevicesVariable(assignment.vendor()));
  if (LauncherOf(assignment.spec()).has_head && assignment.host().machine_rank() > 0) {
    script.set_waits_for_head(true);
    plan.mutable_launch()->clear_argv();
    plan.clear_programs();
  }
}

// Muster's own SLURM_* describe one task a host, and some frameworks would believe them rather than
// RANK.
void HideSlurmFromWorkers(const v1::Assignment& assignment, v1::Plan& plan) {
  // An sbatch script on one host may run its launcher itself, whose workers have them under Slurm
  // too.
  if (LauncherOf(assignment.spec()).has_head && assignment.host_count() == 1) return;
  for (const v1::Variable& variable : plan.launch().env()) {
    if (!variable.name().starts_with("SLURM_")) continue;
    plan.mutable_script()->add_unset_in_ranks(variable.name());
  }
}

std::string NameOwnRanks(const v1::Assignment& assignment) {
  const v1::JobHost& host = assignment.host();
  if (LauncherOf(assignment.spec()).runs_script || host.rank_count() == 0) return "";
  return absl::StrCat(
      host.rank_count() == 1 ? ", rank " : absl::StrCat(", ranks ", host.first_rank(), "-"),
      host.first_rank() + host.rank_count() - 1);
}

std::string OpeningNote(const v1::Assignment& assignment, absl::Time now) {
  const v1::JobHost& host = assignment.host();
  const v1::JobSpec& spec = assignment.spec();
  std::string command =
      spec.launch().typed().empty() ? CommandText(spec.command()) : spec.launch().typed();
  if (host.rank_count() == 0) command = "the service " + host.services().rbegin()->name();
  const auto gpus = AllGpus(host);
  return absl::StrCat("job ", assignment.job_id(),
                      assignment.attempt_number() > 1
                          ? absl::StrCat(", attempt ", assignment.attempt_number(), ",")
                          : "",
                      " on ", host.name(), " at ",
                      absl::FormatTime("%Y-%m-%d %H:%M:%S %Z", now, absl::LocalTimeZone()),
                      NameOwnRanks(assignment),
                      gpus.empty() ? ", no GPUs" : ", GPUs " + absl::StrJoin(gpus, ","), ": ",
                      Printable(absl::StrReplaceAll(absl::StripAsciiWhitespace(command),
                                                    {{"\\\n", ""}, {"\n", "\\n"}})));
}

}  // namespace

uint64_t ServedJob(const v1::Assignment& assignment) {
  const v1::JobSpec& spec = assignment.spec();
  if (spec.has_spare()) return spec.spare().job_id();
  return spec.has_notice() ? spec.notice().job_id() : assignment.job_id();
}

v1::Plan MakePlan(const v1::Assignment& assignment, const v1::Account& account, absl::Time now) {
  const v1::JobSpec& spec = assignment.spec();
  v1::Plan plan;
  *plan.mutable_account() = account;
  plan.set_machine_rank(assignment.host().machine_rank());
  plan.set_workdir(ExpandHome(spec.workdir(), account.home()));
  if (spec.has_upload()) *plan.mutable_upload() = spec.upload();
  plan.set_stop_signal(spec.stop_signal());
  *plan.mutable_failure_grace() = spec.failure_grace();
  plan.set_input(spec.notice().input());
  plan.add_notes(OpeningNote(assignment, now));
  const bool has_ranks = assignment.host().rank_count() > 0;
  if (spec.has_resume() && has_ranks) {
    *plan.mutable_checkpoints()->mutable_resume() = spec.resume();
    plan.mutable_checkpoints()->mutable_resume()->set_from(
        ExpandHome(spec.resume().from(), account.home()));
    plan.mutable_checkpoints()->set_size_may_change(spec.min_hosts() > 0);
  }
  if (assignment.wants_standbys() && has_ranks) plan.set_standbys_for(ServedJob(assignment));
  plan.set_shares_recipes(spec.spares() > 0 && assignment.host().machine_rank() == 0);

  const Variables musters = MusterVariables(assignment);
  Variables own = JobVariables(assignment);
  own.MergeFrom(musters);
  *plan.mutable_base_env() = BaseVariables(spec, plan);
  if (!spec.image().empty()) PlanContainer(assignment, plan);
  plan.mutable_base_env()->MergeFrom(own);
  AddSteps(spec, own, plan);
  // A replaced launcher starts from `env` and may add to it, as the real one would.
  if (spec.launch().prepare().empty()) {
    *plan.mutable_env() = own;
  } else {
    *plan.mutable_env() = CountsIn(own);
    plan.mutable_env()->MergeFrom(musters);
  }

  *plan.mutable_launch() = LaunchOf(assignment.host(), spec.command(), TakesArguments(spec));
  if (has_ranks) {
    if (spec.command().has_argv()) plan.add_programs(spec.command().argv().words(0));
    if (!spec.launch().program().empty()) plan.add_programs(spec.launch().program());
    if (LauncherOf(spec).runs_script) PlanScript(assignment, plan);
  }
  PlanServices(assignment, plan);
  AddLauncherVariables(assignment, plan);
  if (plan.has_script()) HideSlurmFromWorkers(assignment, plan);
  return plan;
}

}  // namespace muster
