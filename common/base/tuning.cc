#include "common/base/tuning.h"

#include <malloc.h>

#include "absl/synchronization/mutex.h"

namespace muster {

void TuneLibraries() {
  // Debian builds Abseil with this on, and gRPC then updates a graph at every lock.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  // Otherwise each batch of output is given back to the kernel, and faulted in again.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

}  // namespace muster
