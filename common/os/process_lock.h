// A lock file that one process holds while it lives, and by which others can find that process.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "common/os/fd.h"

namespace muster {

// The lock in a daemon's state folder or an attempt's folder. Held until the descriptor closes.
// Fails with ALREADY_EXISTS if another process has it.
absl::StatusOr<Fd> LockFolder(const std::string& folder);

// The process that holds the folder's lock; invalid if none does. Not for the holder to call.
Fd OpenLockHolder(const std::string& folder);

}  // namespace muster
