// Starting one of Muster's own programs.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "common/environment.h"
#include "common/fd.h"

namespace muster {

// Runs `argv` in the root folder and a session of its own, with default signals, and returns a
// pidfd. It gets only `descriptors`, keyed by the numbers it sees; of 0 to 2, any left out is
// /dev/null.
absl::StatusOr<Fd> StartProgram(const std::vector<std::string>& argv, const Environment& env,
                                const std::map<int, int>& descriptors);

// Waits for such a program to end, and returns its status as a shell would give it.
int ReapProgram(const Fd& process);

}  // namespace muster
