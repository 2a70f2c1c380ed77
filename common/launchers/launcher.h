// A launcher decides what a job's workers are started with.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "proto/agent.pb.h"
#include "proto/keeper.pb.h"

namespace muster {

struct Launcher {
  const char* name;
  bool once_a_host;
  // Adds the launcher's variables to a plan whose ranks are already laid out.
  void (*add_variables)(const v1::Assignment& assignment, v1::Plan& plan);
};

Launcher TorchLauncher();
Launcher HostLauncher();

absl::StatusOr<Launcher> FindLauncher(const std::string& name);

}  // namespace muster
