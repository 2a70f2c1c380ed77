#pragma once

#include <cstdint>

#include "absl/strings/string_view.h"

namespace muster {

// That of the bytes that `crc` is of, followed by these.
uint32_t ExtendCrc32(uint32_t crc, absl::string_view bytes);

inline uint32_t Crc32(absl::string_view bytes) { return ExtendCrc32(0, bytes); }

}  // namespace muster
