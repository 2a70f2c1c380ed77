// Which of a folder's files an upload takes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

struct Snapshot {
  // Files, links and folders, by their paths within it. A folder comes before what it holds.
  std::vector<std::string> names;
  uint64_t bytes = 0;
  // Names that were deleted while the folder was being read, and so are left out.
  std::vector<std::string> vanished;
  std::vector<std::string> warnings;
};

// Leaves out `.git`, what git would ignore, and the folder `except`. Links are not followed.
// The file `needed`, a path within the folder or "", is kept in any case.
// Refuses as soon as it passes the limit on an upload's size.
absl::StatusOr<Snapshot> ListSnapshot(const std::string& folder, const std::string& except,
                                      const std::string& needed);

}  // namespace muster
