#include "agent/keeper/stand_ins/step_layout.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "agent/keeper/process/commands.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/host_ranges.h"

namespace muster {
namespace {

constexpr uint32_t kMostTasksPerHost = 1024;

// Programs and modules that start workers of their own.
constexpr std::array kLaunchers = {
    "torchrun",
    "torch.distributed.run",
    "torch.distributed.launch",
    "accelerate",
    "accelerate-launch",
    "accelerate.commands.launch",
    "deepspeed",
    "deepspeed.launcher.launch",
    "deepspeed.launcher.runner",
    "swift",
    "llamafactory-cli",
    "trl",
    "tune",
    "axolotl",
    "xtuner",
    "paddle.distributed.launch",
    "fleetrun",
    "colossalai",
    "ray",
};

absl::string_view BaseName(absl::string_view path) { return path.substr(path.rfind('/') + 1); }

uint32_t NumberIn(const JobView& job, const std::string& variable) {
  return ParseNumber(job.Variable(variable), 1, UINT32_MAX).value_or(0);
}

// Returns the hosts that the step may use, with those that it must use first.
std::vector<uint32_t> Candidates(const JobView& job, uint32_t relative,
                                 const std::set<uint32_t>& wanted,
                                 const std::vector<uint32_t>& excluded) {
  std::vector<uint32_t> hosts(wanted.begin(), wanted.end());
  for (uint32_t host = relative; host < job.hosts.size(); ++host) {
    if (!wanted.contains(host)) hosts.push_back(host);
  }
  std::erase_if(hosts, [&](uint32_t host) { return std::ranges::count(excluded, host) > 0; });
  return hosts;
}

// Returns how many tasks there are to be on so many hosts.
uint64_t TaskCount(const JobView& job, const SrunArguments& srun, uint64_t hosts) {
  if (srun.tasks > 0) return srun.tasks;
  if (srun.tasks_per_host > 0) return srun.tasks_per_host * hosts;
  if (const uint32_t each = NumberIn(job, "SLURM_NTASKS_PER_NODE")) return each * hosts;
  const uint32_t all = NumberIn(job, "SLURM_NTASKS");
  return all > 0 && hosts == job.hosts.size() ? all : hosts;
}

// Slurm writes 3, 3 and 2 tasks as "3(x2),2".
std::string TasksPerHost(const StepLayout& layout) {
  Words runs;
  for (size_t first = 0, end = 0; first < layout.shares.size(); first = end) {
    const uint32_t tasks = layout.shares[first].tasks;
    while (end < layout.shares.size() && layout.shares[end].tasks == tasks) ++end;
    runs.push_back(end - first == 1 ? absl::StrCat(tasks)
                                    : absl::StrCat(tasks, "(x", end - first, ")"));
  }
  return absl::StrJoin(runs, ",");
}

}  // namespace

absl::StatusOr<StepLayout> LayOutStep(const JobView& job, const SrunArguments& srun,
                                      const std::vector<uint32_t>& wanted,
                                      const std::vector<uint32_t>& excluded) {
  const std::set<uint32_t> named(wanted.begin(), wanted.end());
  std::vector<uint32_t> hosts = Candidates(job, srun.relative, named, excluded);
  if (hosts.size() < std::max(srun.least_hosts, 1U)) {
    return Invalid("the step needs ", Count(std::max(srun.least_hosts, 1U), "host"), ", but only ",
                   hosts.size(), " of this job's (", ListSome(job.HostNames()),
                   ") can take it; set the job's `hosts`, or use $SLURM_NNODES");
  }
  size_t count = srun.most_hosts > 0 ? srun.most_hosts : named.size();
  if (count == 0 || count > hosts.size()) count = hosts.size();
  const uint64_t tasks = TaskCount(job, srun, count);
  hosts.resize(std::min<uint64_t>(count, tasks));
  std::ranges::sort(hosts);
  const uint32_t most = srun.tasks_per_host > 0 ? std::min(srun.tasks_per_host, kMostTasksPerHost)
                                                : kMostTasksPerHost;
  if (tasks > uint64_t{most} * hosts.size()) {
    return Invalid(Count(tasks, "task"), " do not fit on ", Count(hosts.size(), "host"),
                   " with at most ", most, " on each; set the job's `hosts`");
  }
  StepLayout layout;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const uint32_t share = tasks / hosts.size() + (i < tasks % hosts.size() ? 1 : 0);
    layout.shares.push_back({hosts[i], layout.tasks, share});
    layout.tasks += share;
  }
  return layout;
}

bool NamesLauncher(const std::string& word) {
  const std::vector<absl::string_view> parts =
      absl::StrSplit(word, absl::ByAnyChar(" \t\n;&|()'\""));
  return std::ranges::any_of(parts, [](absl::string_view part) {
    return std::ranges::find(kLaunchers, BaseName(part)) != kLaunchers.end();
  });
}

namespace {

// The arguments of a Python script are its own, as in `train.py --strategy deepspeed`.
bool StartsLauncher(const Words& command) {
  const bool is_python = RunsPython(command);
  for (size_t i = 0; i < command.size(); ++i) {
    if (NamesLauncher(command[i])) return true;
    if (is_python && (command[i].ends_with(".py") || (i > 0 && command[i - 1] == "-m"))) break;
  }
  return false;
}

}  // namespace

bool TasksAreRanks(const JobView& job, const StepLayout& layout, const Words& command) {
  if (layout.shares.size() != job.hosts.size() || layout.tasks % job.hosts.size() != 0) {
    return false;
  }
  if (layout.shares[0].tasks > 1) return true;
  return !StartsLauncher(command) && (RunsPython(command) || job.ranks_per_host == 1);
}

bool TasksAreLaunchers(const JobView& job, const StepLayout& layout, const Words& command) {
  return layout.shares.size() == job.hosts.size() && StartsLauncher(command);
}

Environment StepVariables(const JobView& job, const SrunArguments& srun, const StepLayout& layout,
                          uint64_t step_id) {
  Environment env;
  const auto set = [&](std::initializer_list<const char*> names, const absl::AlphaNum& value) {
    for (const char* name : names) env[name] = std::string(value.Piece());
  };
  Words names;
  for (const StepLayout::Share& share : layout.shares) names.push_back(job.hosts[share.host].name);
  set({"SLURM_STEP_ID", "SLURM_STEPID"}, step_id);
  set({"SLURM_STEP_NODELIST"}, CompressHosts(names));
  set({"SLURM_STEP_NUM_NODES", "SLURM_NNODES"}, names.size());
  set({"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NPROCS"}, layout.tasks);
  set({"SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"}, TasksPerHost(layout));
  set({"SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"}, job.hosts[job.own_host].address);
  set({"SLURM_DISTRIBUTION"}, "block");
  if (srun.tasks_per_host > 0) set({"SLURM_NTASKS_PER_NODE"}, layout.shares[0].tasks);
  if (srun.cpus_per_task > 0) set({"SLURM_CPUS_PER_TASK"}, srun.cpus_per_task);
  if (srun.gpus_per_task > 0) set({"SLURM_GPUS_PER_TASK"}, srun.gpus_per_task);
  if (!srun.job_name.empty()) set({"SLURM_JOB_NAME"}, srun.job_name);
  return env;
}

Environment StepTaskVariables(const JobView& job, const StepLayout& layout, uint32_t node,
                              uint32_t local_task) {
  const StepLayout::Share& share = layout.shares[node];
  std::vector<uint32_t> neighbours(share.tasks);
  std::iota(neighbours.begin(), neighbours.end(), share.first_task);
  return {{"SLURM_PROCID", absl::StrCat(share.first_task + local_task)},
          {"SLURM_LOCALID", absl::StrCat(local_task)},
          {"SLURM_NODEID", absl::StrCat(node)},
          {"SLURM_GTIDS", absl::StrJoin(neighbours, ",")},
          {"SLURMD_NODENAME", job.hosts[share.host].name}};
}

std::string ExpandFilePattern(const std::string& pattern, const Environment& task) {
  const std::string job_id = ValueOf(task, "SLURM_JOB_ID");
  const std::string host = ValueOf(task, "SLURMD_NODENAME");
  const std::map<char, std::string> values = {{'%', "%"},
                                              {'A', job_id},
                                              {'a', ValueOf(task, "SLURM_ARRAY_TASK_ID")},
                                              {'J', job_id + "." + ValueOf(task, "SLURM_STEP_ID")},
                                              {'j', job_id},
                                              {'N', host.substr(0, host.find('.'))},
                                              {'n', ValueOf(task, "SLURM_NODEID")},
                                              {'s', ValueOf(task, "SLURM_STEP_ID")},
                                              {'t', ValueOf(task, "SLURM_PROCID")},
                                              {'u', ValueOf(task, "USER")},
                                              {'x', ValueOf(task, "SLURM_JOB_NAME")}};
  std::string name;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const size_t letter = pattern[i] == '%' ? pattern.find_first_not_of("0123456789", i + 1) : i;
    if (letter == i || letter == std::string::npos || !values.contains(pattern[letter])) {
      name += pattern[i];
      continue;
    }
    // A number, as in %3t, is a width to fill with zeros.
    const std::string& value = values.at(pattern[letter]);
    const size_t width = ParseNumber(pattern.substr(i + 1, letter - i - 1), 0, 10).value_or(0);
    if (absl::StrContains("Aajnst", pattern[letter]) && width > value.size()) {
      name.append(width - value.size(), '0');
    }
    name += value;
    i = letter;
  }
  return name;
}

}  // namespace muster
