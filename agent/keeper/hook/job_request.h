// Reads what arrives on the job's socket. The job's user can write anything there.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "proto/job_socket.pb.h"

namespace muster {

inline constexpr size_t kMaxJobMessageBytes = size_t{4} << 20;

// A request that this returns is within every limit, and its texts are short and safe to print.
absl::StatusOr<v1::JobRequest> ParseJobRequest(const std::string& json);

}  // namespace muster
