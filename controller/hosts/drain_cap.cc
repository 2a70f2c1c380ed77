#include "controller/hosts/drain_cap.h"

#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {

absl::StatusOr<DrainCap> DrainCap::Parse(absl::string_view text) {
  absl::string_view digits = text;
  const bool is_percent = absl::ConsumeSuffix(&digits, "%");
  const absl::StatusOr<uint64_t> number = ParseNumber(digits, 0, is_percent ? 100 : UINT32_MAX);
  if (!number.ok()) return Invalid(Quoted(text), " is not a number of hosts, nor like 25%");
  return DrainCap{.number = *number, .is_percent = is_percent};
}

}  // namespace muster
