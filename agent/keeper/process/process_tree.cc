#include "agent/keeper/process/process_tree.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "common/os/files.h"
#include "common/os/pidfd.h"
#include "common/os/procfs.h"

namespace muster {
namespace {

// Returns "" for a process that has ended. read_symlink would look every link up twice, and a
// teardown reads several for each rank before its first signal.
std::string LinkOf(pid_t pid, absl::string_view name) {
  std::array<char, PATH_MAX> target;
  const std::string link = absl::StrCat("/proc/", pid, "/", name);
  const ssize_t size = readlink(link.c_str(), target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

// A list that cannot be read is passed over. The teardown asks again until no child is left to
// reap.
void AddChildren(const std::string& thread, std::vector<pid_t>& children) {
  std::ranges::copy(ReadProcessList(thread + "/children").value_or(std::vector<pid_t>()),
                    std::back_inserter(children));
}

// Returns an invalid pidfd if another process has taken the pid since it was listed under `parent`.
Fd OpenDescendant(pid_t pid, pid_t parent) {
  Fd process = OpenProcess(pid);
  if (parent == getpid()) return process;  // The pid is not reused before we reap it.
  const pid_t now = ReadProcessStat(pid).parent;
  return now == parent || now == getpid() ? std::move(process) : Fd();
}

void SignalThroughShells(pid_t child, int signal, absl::flat_hash_set<pid_t>& signalled,
                         absl::FunctionRef<bool(pid_t)> spare) {
  const bool user_defined = signal == SIGUSR1 || signal == SIGUSR2;
  std::vector<std::pair<pid_t, pid_t>> pending = {{child, getpid()}};
  while (!pending.empty()) {
    const auto [pid, parent] = pending.back();
    pending.pop_back();
    const Fd process = OpenDescendant(pid, parent);
    if (!process.valid() || spare(pid) || !signalled.insert(pid).second) continue;
    // SIGUSR1 and SIGUSR2 ask a program to act, not to end. They are for a shell only if it traps
    // them, and then for it alone.
    const bool passes_on = IsShell(pid) && !(user_defined && ReadProcessStat(pid).Catches(signal));
    const std::vector<pid_t> commands = passes_on ? ChildrenOf(pid) : std::vector<pid_t>();
    if (!user_defined || commands.empty()) SignalProcess(process, signal);
    for (const pid_t command : commands) pending.emplace_back(command, pid);
  }
}

}  // namespace

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  const std::string tasks = absl::StrCat("/proc/", parent, "/task/");
  for (const std::string& task : ListFolder(tasks).value_or(std::vector<std::string>())) {
    AddChildren(tasks + task, children);
  }
  if (!children.empty() || PathExists("/proc/thread-self/children")) return children;
  // Without CONFIG_PROC_CHILDREN, every process must be asked.
  for (const pid_t pid : ListProcesses().value_or(std::vector<pid_t>())) {
    if (ReadProcessStat(pid).parent == parent) children.push_back(pid);
  }
  return children;
}

std::string ProgramOf(pid_t pid) {
  const std::string path = LinkOf(pid, "exe");
  return path.substr(path.rfind('/') + 1);
}

std::vector<std::string> WordsOf(pid_t pid) {
  return absl::StrSplit(ReadFile(absl::StrCat("/proc/", pid, "/cmdline")).value_or(""), '\0');
}

bool IsShell(pid_t pid) {
  const std::string name = ProgramOf(pid);
  constexpr std::array kShells = {"bash", "dash", "sh", "zsh", "ksh"};
  return std::ranges::find(kShells, name.substr(0, name.find(' '))) != kShells.end();
}

std::vector<pid_t> Descendants() {
  std::vector<pid_t> found = ChildrenOf(getpid());
  for (size_t i = 0; i < found.size(); ++i) {
    std::ranges::copy(ChildrenOf(found[i]), std::back_inserter(found));
  }
  return found;
}

std::vector<pid_t> LineageOf(pid_t pid) {
  std::vector<pid_t> lineage;
  for (; pid > 1 && pid != getpid(); pid = ReadProcessStat(pid).parent) lineage.push_back(pid);
  return lineage;
}

std::vector<pid_t> KillDescendants() {
  std::vector<pid_t> alive;
  std::vector<std::pair<pid_t, pid_t>> pending;
  for (const pid_t child : ChildrenOf(getpid())) pending.emplace_back(child, getpid());
  while (!pending.empty()) {
    const auto [pid, parent] = pending.back();
    pending.pop_back();
    const Fd process = OpenDescendant(pid, parent);
    if (!process.valid()) continue;
    for (const pid_t child : ChildrenOf(pid)) pending.emplace_back(child, pid);
    SignalProcess(process, SIGKILL);
    if (!WaitForProcess(process, absl::ZeroDuration())) alive.push_back(pid);
  }
  return alive;
}

void SignalNewChildren(int signal, absl::flat_hash_set<pid_t>& signalled,
                       absl::FunctionRef<bool(pid_t)> spare) {
  for (const pid_t child : ChildrenOf(getpid())) {
    if (!signalled.contains(child)) SignalThroughShells(child, signal, signalled, spare);
  }
}

pid_t WorkerOf(pid_t child) { return PathToWorker(child).back(); }

std::vector<pid_t> PathToWorker(pid_t child) {
  std::vector<std::vector<pid_t>> paths;
  if (IsShell(child)) {
    std::ranges::transform(ChildrenOf(child), std::back_inserter(paths), PathToWorker);
  }
  if (paths.empty()) return {child};
  // A shell may run several commands at once. Prefer Python, and then one that reads no pipe.
  std::vector<pid_t> path = std::ranges::min(paths, {}, [](const std::vector<pid_t>& candidate) {
    return std::pair(!ProgramOf(candidate.back()).starts_with("python"),
                     !PipeOf(candidate.front(), STDIN_FILENO).empty());
  });
  path.insert(path.begin(), child);
  return path;
}

std::string PipeOf(pid_t pid, int descriptor) {
  const std::string name = LinkOf(pid, absl::StrCat("fd/", descriptor));
  return name.starts_with("pipe:") ? name : "";
}

std::vector<pid_t> MainThreadsFamily(pid_t pid) {
  constexpr size_t kMost = 256;
  std::vector<pid_t> family = {pid};
  for (size_t i = 0; i < family.size() && family.size() < kMost; ++i) {
    AddChildren(absl::StrCat("/proc/", family[i], "/task/", family[i]), family);
  }
  return family;
}

void SignalDescendant(pid_t pid, int signal) {
  absl::flat_hash_set<pid_t> signalled;
  SignalThroughShells(pid, signal, signalled, [](pid_t) { return false; });
}

}  // namespace muster
