// The keys of a job file.
#pragma once

#include <string>

#include "absl/status/status.h"

#include "common/input/yaml.h"
#include "ctl/launchers/job_draft.h"

namespace muster {

struct JobKey {
  const char* name;
  // Its errors name neither the key nor the place.
  absl::Status (*read)(const YamlNode& value, JobDraft& draft);
  // What people who know other tools may write instead, between spaces.
  const char* known_as = "";
  // The key that this one stands in place of.
  const char* rival = "";
};

// With a suggestion, where there is none by that name.
absl::StatusOr<const JobKey*> FindJobKey(const std::string& name);

// Sets a variable of `env`. With no value, it is taken from the submitter as a secret.
absl::Status SetJobVariable(const std::string& name, const std::string* value, JobDraft& draft);

}  // namespace muster
