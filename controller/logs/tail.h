#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "controller/logs/log_file.h"

namespace muster {

// Where to start in each file to get the last `lines` lines of them all, merged by time. No line is
// cut, which can add a few where a source's two streams overlap. It reads only about that much.
absl::StatusOr<std::vector<LogPosition>> FindTail(const std::vector<std::string>& paths,
                                                  uint64_t lines);

}  // namespace muster
