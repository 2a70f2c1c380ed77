// The programs that the stand-ins hide.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

// Returns the path of the first program of that name on the PATH that is not a stand-in.
absl::StatusOr<std::string> FindRealProgram(const JobView& job, const std::string& name);

// Replaces this process. It returns only an error.
absl::Status BecomeProgram(const std::string& path, const Words& arguments, const Environment& env);

}  // namespace muster
