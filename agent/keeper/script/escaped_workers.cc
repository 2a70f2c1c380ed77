#include "agent/keeper/script/escaped_workers.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "agent/keeper/process/namespaces.h"
#include "agent/keeper/process/process_tree.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "common/os/environment.h"
#include "common/os/files.h"

namespace muster {
namespace {

// A variable that only a launcher's workers have, and those that give their place in its world.
struct WorkerVariables {
  const char* mark;
  const char* rank;
  const char* size;
};

constexpr auto kWorkerVariables = std::to_array<WorkerVariables>({
    {"TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"},
    {"CROSS_SIZE", "RANK", "WORLD_SIZE"},
    {"PADDLE_LOCAL_RANK", "PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"},
});

std::optional<v1::Joining> WorldOf(Environment env) {
  // A launcher that has been taken over has DeepSpeed's mark too, and may start a compiler.
  if (!env.contains("LOCAL_RANK")) env.erase("CROSS_SIZE");
  for (const auto& [mark, rank_name, size_name] : kWorkerVariables) {
    uint32_t rank = 0;
    uint32_t size = 0;
    if (!env.contains(mark) || !absl::SimpleAtoi(env[rank_name], &rank) ||
        !absl::SimpleAtoi(env[size_name], &size)) {
      continue;
    }
    v1::Joining world;
    world.set_rank(rank);
    world.set_size(size);
    return world;
  }
  return std::nullopt;
}

// The words of a process's command. `program` is the place of the script or module that a Python
// runs.
struct CommandLine {
  explicit CommandLine(pid_t pid) : words(WordsOf(pid)) {
    while (program + 1 < words.size() && words[program].starts_with('-')) ++program;
    program = std::min(program, words.size() - 1);
  }

  bool IsTorchrun() const {
    const std::string name = std::filesystem::path(words[program]).filename();
    return IsPython(words[0]) && (name == "torchrun" || name == "torch.distributed.run" ||
                                  name == "torch.distributed.launch");
  }

  std::vector<std::string> words;
  size_t program = 1;
};

// Returns "" if nothing keeps the hook out of the process.
std::string WhyNoHook(pid_t pid, const CommandLine& line, const std::string& job_mounts) {
  if (IsInContainer(pid, job_mounts)) {
    return "it runs in a container, where Muster cannot start ranks unless the job names it as "
           "'image'";
  }
  for (size_t i = 1; i < line.program; ++i) {
    const std::string& flag = line.words[i];
    if (flag.size() > 4 || flag.find_first_of("IES") == std::string::npos) continue;
    return absl::StrCat("its Python was started with ", Printable(flag),
                        ", which keeps Muster's hook out");
  }
  Environment env = EnvironmentOf(pid).value_or(Environment());
  if (ProgramOf(pid).empty()) return "";  // It has ended, and so shows no variables.
  const std::string& hook = env["MUSTER_HOOK"];
  if (hook.empty()) return "the script cleared its variables, and Muster's hook with them";
  if (!env["PYTHONPATH"].starts_with(hook) && !absl::StrContains(env["LD_PRELOAD"], hook)) {
    return "the script changed PYTHONPATH and LD_PRELOAD, by which Muster's hook gets in";
  }
  return "";
}

std::string WhyEscaped(pid_t launcher, const std::string& job_mounts) {
  const CommandLine line(launcher);
  std::string why = WhyNoHook(launcher, line, job_mounts);
  return why.empty() ? "the hook could not take over " + Quoted(line.words[line.program]) : why;
}

void AddIfEscapedTorchrun(pid_t pid, const std::string& job_mounts,
                          std::vector<EscapedWorker>& found) {
  const CommandLine line(pid);
  if (!line.IsTorchrun()) return;
  EscapedWorker launcher{.pid = pid, .why = WhyNoHook(pid, line, job_mounts)};
  if (std::ranges::count(line.words, "--standalone") > 0) launcher.world.emplace();
  if (!launcher.why.empty()) found.push_back(std::move(launcher));
}

}  // namespace

std::vector<EscapedWorker> FindEscapedWorkers(const std::set<pid_t>& ranks,
                                              const std::string& job_mounts) {
  std::vector<EscapedWorker> found;
  std::vector<pid_t> parents = {getpid()};
  while (!parents.empty()) {
    const pid_t parent = parents.back();
    parents.pop_back();
    for (const pid_t pid : ChildrenOf(parent)) {
      if (ranks.contains(pid)) continue;
      Environment env = EnvironmentOf(pid).value_or(Environment());
      if (env["MUSTER_TAKEOVER"] == "0") continue;
      const std::optional<v1::Joining> world =
          env.contains("MUSTER_RANK") ? std::nullopt : WorldOf(std::move(env));
      if (!world) {
        AddIfEscapedTorchrun(pid, job_mounts, found);
        parents.push_back(pid);
      } else if (parent != getpid()) {
        found.push_back({.pid = pid, .world = world, .why = WhyEscaped(parent, job_mounts)});
      }
    }
  }
  return found;
}

bool IsInContainer(pid_t pid, const std::string& job_mounts) {
  const std::string theirs = NamespaceOf(pid, "mnt");
  return !theirs.empty() && theirs != job_mounts;
}

}  // namespace muster
