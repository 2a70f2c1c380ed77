#include "agent/machine/sweep.h"

#include <csignal>

#include "absl/strings/str_cat.h"

#include "common/os/environment.h"
#include "common/os/files.h"
#include "common/os/pidfd.h"
#include "common/os/procfs.h"

namespace muster {

std::vector<int32_t> KillMarked(const std::string& mark) {
  std::vector<int32_t> marked;
  for (const pid_t pid : ListProcesses()) {
    const Fd process = OpenProcess(pid);
    Environment env =
        ParseEnvironment(ReadFile(absl::StrCat("/proc/", pid, "/environ")).value_or(""));
    if (env[kMarkVariable] == mark && SignalProcess(process, SIGKILL)) marked.push_back(pid);
  }
  return marked;
}

}  // namespace muster
