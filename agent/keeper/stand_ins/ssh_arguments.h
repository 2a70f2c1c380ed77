// What an ssh command line asks for.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

struct SshArguments {
  // Empty if the line names none.
  std::string host;
  std::string user;
  // For a shell. If it is empty, the shell reads its standard input.
  std::string command;
  bool without_input = false;
  bool in_background = false;
  bool wants_version = false;
  // Set if the line asks for something that only the real ssh can do.
  absl::Status refusal;
};

absl::StatusOr<SshArguments> ParseSshArguments(const Words& words);

}  // namespace muster
