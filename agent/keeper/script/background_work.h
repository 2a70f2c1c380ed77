// Tells the processes that a script leaves behind from those that it leaves to do its work.
//
// After `nohup torchrun ... &` as a last line, the job must last, though the launcher has not yet
// been heard from. After `tensorboard &` and a launcher that has finished, it must not. So a
// process counts as work, unless it was already there when a launch ended and had no part in that
// launch.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace muster {

class BackgroundWork {
 public:
  // The process takes part in a launch. It and its ancestors count as work for as long as they
  // live.
  void AddLauncher(pid_t pid);
  void OnLaunchEnded();
  void AddBystander(pid_t pid) { bystanders_.insert(pid); }
  // For a script that runs once, whose end is the whole job's. Elsewhere another host's script may
  // still need this host's node.
  void DropRayNodes() { drops_ray_nodes_ = true; }
  // Nothing in that service's session is work.
  void AddService(pid_t pid) { services_.insert(pid); }
  // Call this each second while the script runs. A process that has left the script, as those of
  // `ray start` do, and has stayed for some seconds while the script went on, is a daemon.
  // `servers` are those of sessions, which the keeper started itself.
  void NoteDaemons(pid_t script, const std::set<pid_t>& servers);
  // Call this each second too, with whether a launch has ended and no other is under way. Returns
  // true once the script has done nothing for some seconds but wait for `tail`, as in `tail -f
  // log`.
  bool OnlyFollowsLog(pid_t script, bool after_launch);
  void OnChildEnded(pid_t pid);

  // Returns one of this process's children that counts as work.
  std::optional<pid_t> Find() const;

 private:
  bool IsWork(pid_t child) const;

  absl::flat_hash_set<pid_t> launchers_;
  absl::flat_hash_set<pid_t> bystanders_;
  absl::flat_hash_set<pid_t> services_;
  absl::flat_hash_map<pid_t, int> seconds_as_orphan_;
  int seconds_following_ = 0;
  bool drops_ray_nodes_ = false;
};

}  // namespace muster
