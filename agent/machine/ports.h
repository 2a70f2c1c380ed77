#pragma once

#include <cstdint>

#include "absl/status/statusor.h"

namespace muster {

// A TCP port that could be bound just now: `wanted`, or for 0 a random one. That one lies outside
// the range from which the kernel gives ports to outgoing connections, which could take it first.
absl::StatusOr<uint16_t> FindFreePort(uint16_t wanted);

}  // namespace muster
