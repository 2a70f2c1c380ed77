// What a job exits with when no rank's own status applies.
#pragma once

namespace muster {

// A timeout, or a hang.
inline constexpr int kTimeoutExitCode = 124;
// Muster or a host failed.
inline constexpr int kMusterExitCode = 125;
inline constexpr int kCancelExitCode = 130;

}  // namespace muster
