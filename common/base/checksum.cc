#include "common/base/checksum.h"

#include "libdeflate.h"

namespace muster {

// zlib's gives the same, several times slower. Both take a null pointer to mean a fresh start.
uint32_t ExtendCrc32(uint32_t crc, absl::string_view bytes) {
  return bytes.empty() ? crc : libdeflate_crc32(crc, bytes.data(), bytes.size());
}

}  // namespace muster
