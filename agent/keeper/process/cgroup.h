// The cgroup of an attempt's processes, where its keeper has a delegated one to divide:
//
//   muster-job12-RANDOM.scope/keeper
//   muster-job12-RANDOM.scope/ranks
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "agent/keeper/channel/attempt_folder.h"

namespace muster {

// One made with no arguments stands for none, and does nothing.
class Cgroup {
 public:
  // Divides this process's own cgroup, and notes that in the folder. None, without cgroup v2.
  static Cgroup Make(const AttemptFolder& folder);
  // The one that the folder's keeper made, if any.
  static absl::StatusOr<Cgroup> Find(const AttemptFolder& folder);

  // Kills all in it at once, however fast they fork. It does nothing before Linux 5.14.
  void Kill() const;
  absl::StatusOr<std::vector<pid_t>> Processes() const;

  // A process joins by writing "0" there.
  std::string processes_file() const { return File("cgroup.procs"); }
  std::string memory_events_file() const { return File("memory.events"); }

 private:
  std::string File(const char* name) const { return path_.empty() ? "" : path_ + "/" + name; }

  std::string path_;
};

}  // namespace muster
