#include "common/base/version.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace muster {
namespace {

// Major and minor.
using Release = std::pair<uint32_t, uint32_t>;

std::optional<Release> ReleaseOf(absl::string_view version) {
  const std::vector<absl::string_view> parts = absl::StrSplit(version, '.');
  Release release;
  const bool valid = parts.size() >= 2 && absl::SimpleAtoi(parts[0], &release.first) &&
                     absl::SimpleAtoi(parts[1], &release.second);
  return valid ? std::optional(release) : std::nullopt;
}

}  // namespace

// Marked, so that `strings` can tell the release of a program that cannot be run.
const char* Version() { return &("@(#)muster " MUSTER_VERSION)[sizeof "@(#)muster"]; }

bool WorkTogether(absl::string_view version, absl::string_view other) {
  const std::optional<Release> one = ReleaseOf(version);
  const std::optional<Release> two = ReleaseOf(other);
  if (!one || !two) return false;
  const auto [older, newer] = std::minmax(*one, *two);
  return newer <= Release(older.first, older.second + 1) || newer == Release(older.first + 1, 0);
}

}  // namespace muster
