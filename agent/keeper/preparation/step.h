// One step of a host's preparation, run in bash.
#pragma once

#include <sys/types.h>

#include "absl/status/statusor.h"

#include "agent/keeper/process/spawn.h"
#include "common/os/fd.h"
#include "proto/keeper.pb.h"

namespace muster {

struct RunningStep {
  pid_t pid = 0;
  // Where the shell describes itself as it exits.
  Fd legacy;
};

// The step writes both its streams to `output`.
absl::StatusOr<RunningStep> StartStep(const v1::Step& step, const v1::Account& account,
                                      const Inheritance& inheritance, int output);

std::vector<std::string> HealthCheckCommand(const v1::HealthCheck& check);

// As this process's own user.
absl::StatusOr<RunningStep> StartHealthCheck(const v1::HealthCheck& check, int output);

// Takes over what a step that has succeeded hands down.
absl::Status TakeLegacy(const RunningStep& step, Inheritance& inheritance);

}  // namespace muster
