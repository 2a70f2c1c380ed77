// What a pdsh command line asks for.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

struct PdshArguments {
  // Each is a list of hosts with ranges, `^FILE` for a file of them, or `-` for standard input.
  Words targets;
  Words excluded;
  // Every user that the line names.
  Words users;
  std::string command;
  size_t fanout = SIZE_MAX;
  absl::Duration command_timeout = absl::InfiniteDuration();
  bool returns_status = false;
  bool labels_lines = true;
};

absl::StatusOr<PdshArguments> ParsePdshArguments(const Words& words);

// Fills in %h, %u, %n and %%. Any other % stays, as in `date +%s`.
std::string ExpandPdshCommand(const std::string& command, const std::string& host,
                              const std::string& user, size_t number);

}  // namespace muster
