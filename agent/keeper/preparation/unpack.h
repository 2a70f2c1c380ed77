// Unpacking a job's upload. The keeper runs this in a child, as the job's user.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace muster {

// Makes `folder` from a tar archive under zstd, and writes nothing outside it. The folder appears
// whole or not at all. If another host that shares the disk makes it first, that one is kept.
absl::Status Unpack(int input, const std::string& folder);

}  // namespace muster
