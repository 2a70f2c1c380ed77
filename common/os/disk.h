// The file system that a path is on. Any of these can block, on a network file system that is down.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace muster {

struct Disk {
  // Equal for paths that share their space.
  uint64_t device = 0;
  // What this process may still use. Where there is no limit, they are larger than any disk's.
  uint64_t free_bytes = 0;
  uint64_t free_files = 0;
  bool read_only = false;
  // "NFS" or the like, if the files may be on another machine. Empty for a local disk.
  std::string remote_kind;
};

absl::StatusOr<Disk> DiskOf(const std::string& path);

}  // namespace muster
