// Hostfiles, as mpirun and DeepSpeed take them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "proto/job.pb.h"

namespace muster {

// Lines are `host`, `host slots=8` or `host:8`, with an optional `user@`, and comments. The result
// is never empty. An error names `origin`, the line and its text.
absl::StatusOr<std::vector<v1::HostRequest>> ParseHostfile(absl::string_view text,
                                                           absl::string_view origin);

absl::StatusOr<std::vector<v1::HostRequest>> ReadHostfile(const std::string& path);

}  // namespace muster
