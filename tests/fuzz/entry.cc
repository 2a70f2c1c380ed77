// libFuzzer's way in. $MUSTER_FUZZ_TARGET chooses the parser.

#include <cstdint>
#include <cstdlib>

#include "tests/fuzz/targets.h"

// NOLINTNEXTLINE(misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::string_view chosen = absl::NullSafeStringView(std::getenv("MUSTER_FUZZ_TARGET"));
  for (const muster::FuzzTarget& target : muster::FuzzTargets()) {
    if (target.name != chosen) continue;
    target.run({reinterpret_cast<const char*>(data), size});
    return 0;
  }
  std::abort();
}
