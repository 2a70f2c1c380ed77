#include "agent/keeper/stand_ins/srun.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "agent/keeper/process/commands.h"
#include "agent/keeper/stand_ins/carried_limits.h"
#include "agent/keeper/stand_ins/carried_variables.h"
#include "agent/keeper/stand_ins/head_only.h"
#include "agent/keeper/stand_ins/keeper_connection.h"
#include "agent/keeper/stand_ins/real_program.h"
#include "agent/keeper/stand_ins/remote_command.h"
#include "agent/keeper/stand_ins/running_step.h"
#include "agent/keeper/stand_ins/stand_ins.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/version.h"
#include "common/job/host_ranges.h"
#include "common/os/descriptors.h"
#include "common/os/files.h"

namespace muster {
namespace {

absl::StatusOr<Words> ListedHosts(const std::string& list_or_file) {
  if (!absl::StrContains(list_or_file, '/')) return ExpandHosts(list_or_file);
  ASSIGN_OR_RETURN(const std::string list, ReadFile(list_or_file));
  return ExpandHosts(list);
}

// Recipes exclude their cluster's bad hosts, which need not be this job's.
absl::StatusOr<std::vector<uint32_t>> ExcludedHosts(JobView& job, const std::string& list) {
  ASSIGN_OR_RETURN(const Words names, ListedHosts(list));
  RETURN_IF_ERROR(LearnUnknownNames(job, names));
  std::vector<uint32_t> hosts;
  for (const std::string& name : names) {
    if (const std::optional<uint32_t> host = job.Find(name)) hosts.push_back(*host);
  }
  return hosts;
}

// Returns the variables that --export asks for. Without ALL, they add to those of the job's start.
Environment Exported(const JobView& job, const Environment& start, const std::string& list) {
  const Words items = absl::StrSplit(list, ',', absl::SkipEmpty());
  const auto is_all = [](const std::string& item) { return absl::EqualsIgnoreCase(item, "ALL"); };
  Environment env = items.empty() || std::ranges::any_of(items, is_all) ? job.env : start;
  for (const std::string& item : items) {
    if (const size_t equals = item.find('='); equals != std::string::npos) {
      env[item.substr(0, equals)] = item.substr(equals + 1);
    } else if (job.env.contains(item)) {
      env[item] = job.Variable(item);
    }
  }
  return env;
}

// Steps count from 0. Each adds a byte to one file, so that two at once get different numbers.
absl::StatusOr<uint64_t> NextStepId(const Fd& steps) {
  RETURN_IF_ERROR(Annotate(WriteAll(steps.get(), "."), "cannot number the step"));
  return lseek(steps.get(), 0, SEEK_CUR) - 1;
}

void Warn(const JobView& job, const std::string& message) {
  Complain("srun", "warning: " + message);
  WarnJob(job.hook, "srun: " + message).IgnoreError();
}

// Returns whether the step's tasks are to be ranks.
//
// A job has one set of ranks at a time, and each keeper gives it to the first that asks there. Two
// steps at once could win on different hosts. So a step that is to have the ranks, itself or
// through its launchers, holds a lock on the file until it ends.
bool ClaimRanks(const Fd& steps, const JobView& job, const StepLayout& layout, const Words& command,
                bool needs_own_streams) {
  if (job.Variable("MUSTER_TAKEOVER") == "0") return false;
  if (!needs_own_streams && TasksAreRanks(job, layout, command)) {
    if (flock(steps.get(), LOCK_EX | LOCK_NB) == 0) return true;
    if (layout.shares[0].tasks > 1 && RunsPython(command)) {
      Warn(job,
           "a step's tasks are not the job's ranks, since an earlier step still has those; if that "
           "one is only a helper, put MUSTER_TAKEOVER=0 before it");
    }
    return false;
  }
  if (TasksAreLaunchers(job, layout, command)) flock(steps.get(), LOCK_SH | LOCK_NB);
  return false;
}

// Slurm would give such a step GPUs of its own, on another host or after a wait. Here every step
// starts from its host's first GPU. A step holds a lock on one byte of the file for each host.
void WarnOfSharedGpus(const Fd& steps, const JobView& job, const SrunArguments& srun,
                      const StepLayout& layout) {
  const size_t gpus = SplitList(job.Variable(job.Variable("MUSTER_GPU_VARIABLE"))).size();
  if (gpus == 0) return;
  if (const size_t asked = size_t{srun.gpus_per_task} * layout.shares[0].tasks; asked > gpus) {
    Warn(job, absl::StrCat("a step's tasks ask for ", asked, " GPUs on a host that has ", gpus,
                           "; give the job more `gpus`, or the step fewer tasks"));
  }
  if ((!srun.asks_for_resources && srun.gpus_per_task == 0) || srun.overlaps) return;
  for (const StepLayout::Share& share : layout.shares) {
    const struct flock host = {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = share.host, .l_len = 1};
    if (fcntl(steps.get(), F_OFD_SETLK, &host) == 0) continue;
    Warn(job,
         absl::StrCat("steps that run at once on ", job.hosts[share.host].name,
                      " share its GPUs; give each its host with -w, or make each a job, as `sweep` "
                      "does"));
    return;
  }
}

// A job's folder may have another path on each host, as when it lies in the home folder.
void SetFolder(const std::string& folder, const Environment& start, v1::SessionCommand& command) {
  command.set_folder(folder);
  std::error_code ignored;  // The path is then empty, and nothing lies within it.
  const std::filesystem::path within = std::filesystem::path(folder).lexically_relative(
      std::filesystem::canonical(ValueOf(start, "PWD"), ignored));
  if (!within.empty() && *within.begin() != "..") command.set_folder_in_workdir(within);
}

// Returns what every host is to run, but for its tasks.
v1::SessionCommand SharedCommand(const JobView& job, const SrunArguments& srun,
                                 const StepLayout& layout, const std::string& folder,
                                 const StepOutput& output, const Fd& steps, const Limits& limits) {
  v1::SessionCommand command;
  command.mutable_argv()->Assign(srun.command.begin(), srun.command.end());
  // After the PATH, Slurm looks for the program in the working folder.
  const std::string& program = srun.command[0];
  if (!absl::StrContains(program, '/') && PathExists(AbsolutePath(program, folder)) &&
      !PathExists(absl::StrCat(job.hook, "/bin/", program)) &&
      !FindRealProgram(job, program).ok()) {
    command.set_argv(0, "./" + program);
  }
  command.set_umask(umask(0));
  umask(command.umask());
  command.set_has_input(!srun.without_input && HasInput());
  output.AskBack(command);
  v1::SessionCommand::Step& step = *command.mutable_step();
  const std::string binding =
      srun.gpu_bind.empty() ? job.Variable("SLURM_GPU_BIND") : srun.gpu_bind;
  // The value may start with "verbose,".
  if (!binding.ends_with("none")) step.set_gpus_per_task(srun.gpus_per_task);
  if (!absl::EqualsIgnoreCase(srun.propagated, "NONE")) *step.mutable_limits() = limits;
  // Ranks get no input, and their output comes back merged for each host.
  const bool needs_own_streams =
      command.has_input() || (output.TellsTasksApart() && !RunsPython(srun.command));
  if (ClaimRanks(steps, job, layout, srun.command, needs_own_streams)) {
    step.set_hosts_of_ranks(layout.shares.size());
  }
  return command;
}

}  // namespace

absl::StatusOr<int> Srun(JobView& job, const Words& arguments) {
  const Limits limits = OwnLimits();
  // It holds a connection for each host.
  RaiseDescriptorLimit();
  ASSIGN_OR_RETURN(SrunArguments srun, ParseSrunArguments(arguments));
  if (srun.wants_version) {
    RETURN_IF_ERROR(WriteAll(STDOUT_FILENO, absl::StrCat("Muster ", Version(), "\n")));
    return 0;
  }
  RETURN_IF_ERROR(RequireHead(job, "srun"));
  if (srun.gpus_per_task == 0) {
    srun.gpus_per_task = ParseNumber(job.Variable("SLURM_GPUS_PER_TASK"), 1, 1024).value_or(0);
  }
  ASSIGN_OR_RETURN(const Words names, ListedHosts(srun.hosts));
  ASSIGN_OR_RETURN(const auto wanted, FindHosts(job, names));
  ASSIGN_OR_RETURN(const auto excluded, ExcludedHosts(job, srun.excluded));
  ASSIGN_OR_RETURN(const StepLayout layout, LayOutStep(job, srun, wanted, excluded));

  ASSIGN_OR_RETURN(const Fd steps, Open(job.hook + kStepsFile, O_WRONLY | O_APPEND));
  ASSIGN_OR_RETURN(const uint64_t step_id, NextStepId(steps));
  ASSIGN_OR_RETURN(const Environment start, StartingVariables(job));
  Environment env = Exported(job, start, srun.exported);
  // Under `launcher: script` these two count hosts, and every task would take itself for rank 0.
  for (const char* name : {"RANK", "WORLD_SIZE"}) {
    if (job.runs_on_every_host && layout.tasks > 1 && ValueOf(env, name) == ValueOf(start, name)) {
      env.erase(name);
    }
  }
  for (const auto& [name, value] : StepVariables(job, srun, layout, step_id)) env[name] = value;
  if (layout.shares.size() == 1 && MeansThisHost(ValueOf(env, "MASTER_ADDR"))) {
    env["MASTER_ADDR"] = job.hosts[layout.shares[0].host].address;
  }
  const std::string folder = AbsolutePath(srun.folder.empty() ? "." : srun.folder);
  ASSIGN_OR_RETURN(OwnStreams streams, OwnStreams::Open(job));
  StepOutput output(srun, std::move(streams), folder);
  v1::SessionCommand shared = SharedCommand(job, srun, layout, folder, output, steps, limits);
  *shared.mutable_changes() = ChangesBetween(job, start, env);
  SetFolder(folder, start, shared);
  WarnOfSharedGpus(steps, job, srun, layout);

  std::vector<v1::SessionCommand> commands(layout.shares.size(), shared);
  for (uint32_t node = 0; node < commands.size(); ++node) {
    for (uint32_t task = 0; task < layout.shares[node].tasks; ++task) {
      Settings& own = *commands[node].add_tasks()->mutable_env();
      for (const auto& [name, value] : StepTaskVariables(job, layout, node, task)) {
        AddSetting(own, name, value);
        env[name] = value;
      }
      RETURN_IF_ERROR(output.AddTask(env, layout.tasks));
    }
  }
  return RunStep(job, srun, layout, std::move(commands), output);
}

}  // namespace muster
