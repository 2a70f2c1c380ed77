#include "agent/keeper/script/escaped_workers.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "agent/keeper/process/process_tree.h"
#include "common/base/text.h"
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

std::string WhyEscaped(pid_t launcher) {
  if (IsInContainer(launcher)) return "it runs in a container, where Muster cannot start ranks";
  const std::string line = ReadFile(absl::StrCat("/proc/", launcher, "/cmdline")).value_or("");
  const std::vector<std::string> words = absl::StrSplit(line, '\0');
  size_t next = 1;
  for (; next < words.size() && words[next].starts_with('-') && words[next] != "-m"; ++next) {
    if (words[next].size() > 4 || words[next].find_first_of("IES") == std::string::npos) continue;
    return absl::StrCat("its Python was started with ", Printable(words[next]),
                        ", which keeps Muster's hook out");
  }
  Environment env = EnvironmentOf(launcher).value_or(Environment());
  const std::string& hook = env["MUSTER_HOOK"];
  if (hook.empty()) return "the script cleared its variables, and Muster's hook with them";
  if (!env["PYTHONPATH"].starts_with(hook) && !absl::StrContains(env["LD_PRELOAD"], hook)) {
    return "the script changed PYTHONPATH and LD_PRELOAD, by which Muster's hook gets in";
  }
  if (next + 1 < words.size() && words[next] == "-m") ++next;
  return "the hook could not take over " + Quoted(next < words.size() ? words[next] : words[0]);
}

}  // namespace

std::vector<EscapedWorker> FindEscapedWorkers(const std::set<pid_t>& ranks) {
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
        parents.push_back(pid);
      } else if (parent != getpid()) {
        found.push_back({.pid = pid, .world = *world, .why = WhyEscaped(parent)});
      }
    }
  }
  return found;
}

bool IsInContainer(pid_t pid) {
  std::error_code error;
  const auto theirs = std::filesystem::read_symlink(absl::StrCat("/proc/", pid, "/ns/mnt"), error);
  return !error && theirs != std::filesystem::read_symlink("/proc/self/ns/mnt", error);
}

}  // namespace muster
