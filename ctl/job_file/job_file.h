// Reads a job file, with the changes that the command line makes to it.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "ctl/job_file/keys.h"

namespace muster {

struct JobOverrides {
  // KEY=YAML
  std::vector<std::string> sets;
  // NAME or NAME=VALUE
  std::vector<std::string> variables;
  // To join the command.
  std::vector<std::string> arguments;
};

// An error names the file, the line and the key.
absl::StatusOr<JobDraft> ReadJobFile(const std::string& path, const JobOverrides& overrides,
                                     Environment submitter_env);

}  // namespace muster
