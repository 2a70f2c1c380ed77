// What `submit` and `run` share: their flags, and getting a job file to the controller.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/flags.h"
#include "ctl/client.h"
#include "ctl/job_file/job_file.h"

namespace muster {

class Submission {
 public:
  // Adds the job file and the flags that change it, then parses. Returns as Flags::Parse does.
  std::optional<int> Parse(Flags& flags, std::vector<std::string> arguments,
                           bool file_is_optional = false);

  bool has_file() const { return !path_.empty(); }

  // Prints any warnings.
  absl::StatusOr<v1::JobSpec> Load() const;

 private:
  std::string path_;
  JobOverrides overrides_;
};

// Returns the job's id. Any upload must have been sent.
absl::StatusOr<uint64_t> SubmitJob(Client& client, const v1::JobSpec& spec);

}  // namespace muster
