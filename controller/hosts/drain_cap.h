// The limit on how many hosts may be drained without an admin, so that a fault in a health check,
// or a job that upsets every GPU it meets, cannot take a whole cluster out.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

struct DrainCap {
  uint64_t number = 25;
  bool is_percent = true;

  // Reads "3" or "25%".
  static absl::StatusOr<DrainCap> Parse(absl::string_view text);

  // A percentage is rounded up, so that it allows one drain even in the smallest cluster.
  size_t Of(size_t hosts) const { return is_percent ? (hosts * number + 99) / 100 : number; }
};

}  // namespace muster
