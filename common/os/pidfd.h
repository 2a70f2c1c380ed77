// Signalling a process by descriptor, which cannot reach another that took over its number.
#pragma once

#include <sys/types.h>

#include "absl/time/time.h"

#include "common/os/fd.h"

namespace muster {

// Invalid if there is no such process. Check that it is the one meant after opening, not before.
Fd OpenProcess(pid_t pid);

// Whether the signal was sent.
bool SignalProcess(const Fd& process, int signal);

// Whether the process ended within the limit.
bool WaitForProcess(const Fd& process, absl::Duration limit);

}  // namespace muster
