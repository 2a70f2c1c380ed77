#pragma once

#include <zlib.h>

#include <cstdint>

#include "absl/strings/string_view.h"

namespace muster {

// That of the bytes that `crc` is of, followed by these.
inline uint32_t ExtendCrc32(uint32_t crc, absl::string_view bytes) {
  // zlib takes a null pointer to mean a fresh start.
  return bytes.empty() ? crc
                       : crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

inline uint32_t Crc32(absl::string_view bytes) { return ExtendCrc32(0, bytes); }

}  // namespace muster
