#pragma once

#include <zlib.h>

#include <cstdint>

#include "absl/strings/string_view.h"

namespace muster {

inline uint32_t Crc32(absl::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace muster
