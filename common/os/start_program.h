// Starting programs other than a job's.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "common/os/environment.h"
#include "common/os/fd.h"

namespace muster {

// Runs `argv`, found on this process's PATH, in the root folder and a session of its own, with
// default signals, and returns a pidfd. It gets only `descriptors`, keyed by the numbers it sees;
// of 0 to 2, any left out is /dev/null.
absl::StatusOr<Fd> StartProgram(const std::vector<std::string>& argv, const Environment& env,
                                const std::map<int, int>& descriptors);

// Waits for such a program to end, and returns its status as a shell would give it.
int ReapProgram(const Fd& process);

struct ProgramResult {
  // As a shell would give it.
  int status = 0;
  std::string output;
  std::string errors;
};

// Starts a program as above and waits for it. Past the limit it is killed, and that is an error.
absl::StatusOr<ProgramResult> RunProgram(const std::vector<std::string>& argv,
                                         const Environment& env, absl::Duration limit,
                                         const Fd& input = Fd());

}  // namespace muster
