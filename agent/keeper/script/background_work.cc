#include "agent/keeper/script/background_work.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <functional>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "agent/keeper/process/commands.h"
#include "agent/keeper/process/process_tree.h"
#include "common/os/environment.h"
#include "common/os/procfs.h"

namespace muster {
namespace {

constexpr int kSecondsToBeDaemon = 5;
// This is longer than `tail -f` takes to notice its file's last lines.
constexpr int kSecondsToBeFollowing = 3;

// These programs only wait or watch, so nothing is lost by stopping them.
bool OnlyWatches(pid_t pid) {
  constexpr std::array kWatchers = {"nvidia-smi", "sleep", "tail", "watch"};
  return std::ranges::find(kWatchers, ProgramOf(pid)) != kWatchers.end();
}

// A node of Ray's never ends by itself. Ray's template for Slurm leaves one on each host, as in
// `srun ray start --block &`, for the end of the script to stop.
bool OnlyServesRay(pid_t pid) {
  const bool is_stand_in = ProgramOf(pid) == ProgramOf(getpid());
  std::vector<std::string> words = WordsOf(pid);
  // srun may have the command within one word, for `bash -c`.
  if (is_stand_in) {
    const std::string line = absl::StrJoin(words, " ");
    words = absl::StrSplit(line, absl::ByAnyChar(" \n;&"), absl::SkipEmpty());
  }
  const auto starts_node = [](const std::string& program, const std::string& next) {
    return (program == "ray" || program.ends_with("/ray")) && next == "start";
  };
  if (std::ranges::adjacent_find(words, starts_node) != words.end()) {
    return std::ranges::count(words, "--block") > 0;
  }
  if (!IsShell(pid) && !is_stand_in) return false;
  const std::vector<pid_t> children = ChildrenOf(pid);
  return !children.empty() && std::ranges::all_of(children, OnlyServesRay);
}

// Any other tail ends by itself, and the script then goes on.
bool FollowsForEver(pid_t pid) {
  if (ProgramOf(pid) != "tail") return false;
  bool follows = false;
  for (const absl::string_view word : WordsOf(pid)) {
    if (absl::StartsWith(word, "--pid")) return false;
    const bool is_short = absl::StartsWith(word, "-") && !absl::StartsWith(word, "--");
    follows |= absl::StartsWith(word, "--f") ||
               (is_short && word.find_first_of("fF") != absl::string_view::npos);
  }
  return follows;
}

}  // namespace

void BackgroundWork::AddLauncher(pid_t pid) {
  for (const pid_t ancestor : LineageOf(pid)) launchers_.insert(ancestor);
}

void BackgroundWork::OnLaunchEnded() {
  const std::vector<pid_t> all = Descendants();
  bystanders_ = {all.begin(), all.end()};
  absl::erase_if(launchers_, [&](pid_t pid) { return !bystanders_.contains(pid); });
}

void BackgroundWork::NoteDaemons(pid_t script, const std::set<pid_t>& servers) {
  for (const pid_t child : ChildrenOf(getpid())) {
    if (child == script || servers.contains(child)) continue;
    if (++seconds_as_orphan_[child] != kSecondsToBeDaemon) continue;
    // A loop of `ssh $host "nohup work &"` leaves the same work here as on the other hosts.
    const bool through_ssh =
        EnvironmentOf(child).value_or(Environment()).contains(kThroughSshVariable);
    if (!through_ssh) bystanders_.insert(child);
  }
}

bool BackgroundWork::OnlyFollowsLog(pid_t script, bool after_launch) {
  std::vector<pid_t> programs = after_launch ? MainThreadsFamily(script) : std::vector<pid_t>();
  std::erase_if(programs, IsShell);
  const bool follows = programs.size() == 1 && FollowsForEver(programs.front());
  seconds_following_ = follows ? seconds_following_ + 1 : 0;
  if (seconds_following_ != kSecondsToBeFollowing) return false;
  launchers_.erase(script);
  bystanders_.insert(script);
  return true;
}

void BackgroundWork::OnChildEnded(pid_t pid) {
  launchers_.erase(pid);
  bystanders_.erase(pid);
  seconds_as_orphan_.erase(pid);
}

bool BackgroundWork::IsWork(pid_t child) const {
  if (OnlyWatches(child)) return false;
  if (!services_.empty() && services_.contains(ReadProcessStat(child).session)) return false;
  return launchers_.contains(child) ||
         (!bystanders_.contains(child) && !(drops_ray_nodes_ && OnlyServesRay(child)));
}

std::optional<pid_t> BackgroundWork::Find() const {
  std::vector<pid_t> others;
  std::vector<pid_t> tees;
  for (const pid_t child : ChildrenOf(getpid())) {
    if (!IsWork(child)) {
      others.push_back(child);
    } else if (ProgramOf(child) == "tee") {
      tees.push_back(child);
    } else {
      return child;
    }
  }
  // In `nvidia-smi -l | tee log &`, tee would wait for ever for its input to end. So would a tee
  // behind that one.
  for (size_t i = 0; i < others.size() && !tees.empty(); ++i) {
    const auto is_fed = [writer = others[i]](pid_t tee) {
      const std::string input = PipeOf(tee, STDIN_FILENO);
      return !input.empty() &&
             (PipeOf(writer, STDOUT_FILENO) == input || PipeOf(writer, STDERR_FILENO) == input);
    };
    const auto fed = std::ranges::partition(tees, std::not_fn(is_fed));
    others.insert(others.end(), fed.begin(), fed.end());
    tees.erase(fed.begin(), fed.end());
  }
  return tees.empty() ? std::nullopt : std::optional(tees.front());
}

}  // namespace muster
