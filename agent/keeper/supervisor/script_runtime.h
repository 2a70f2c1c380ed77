// What the Supervisor can do about a job's script, under `launcher: script` and `head`. As with the
// Runtime, no function here may call the Supervisor back before it returns.
#pragma once

#include <sys/types.h>

#include "absl/status/statusor.h"

#include "proto/agent.pb.h"
#include "proto/report.pb.h"

namespace muster {

class ScriptRuntime {
 public:
  virtual ~ScriptRuntime() = default;

  virtual absl::StatusOr<pid_t> StartScript() = 0;
  // Adds the end of the host's log to the exit of a script that has failed.
  virtual void AddScriptEvidence(v1::RankExit& exit) = 0;

  // Ends the current ranks' use of their logs, and returns how much each has written.
  virtual v1::OutputSizes ReleaseRankLogs() = 0;
  // Tells the launcher that waits. If it is bound, that leads to OnLaunched or OnScriptFault.
  virtual void AnswerLauncher(const v1::LaunchOrder& order) = 0;

  // Returns whether the script, or a command from another host, has left something to wait for.
  virtual bool HasBackgroundWork() = 0;
  // Returns the exit status of the last command that came from a stand-in, or 0.
  virtual int LastCommandStatus() const = 0;
};

}  // namespace muster
