// Lists of hosts with ranges, as Slurm and pdsh write them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// Splits names at commas and white space, and expands ranges: "a gpu[01-03,7]" gives a, gpu01,
// gpu02, gpu03 and gpu7. It refuses more names than a job may have before making them.
absl::StatusOr<std::vector<std::string>> ExpandHosts(absl::string_view text);

// The reverse, which keeps the order: a, gpu01, gpu02, gpu03 and gpu07 give "a,gpu[01-03,07]".
std::string CompressHosts(const std::vector<std::string>& hosts);

}  // namespace muster
