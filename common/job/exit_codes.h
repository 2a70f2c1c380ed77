// The exit statuses that have a meaning to Muster.
#pragma once

namespace muster {

// A timeout, or a hang.
inline constexpr int kTimeoutExitCode = 124;
// Muster or a host failed.
inline constexpr int kMusterExitCode = 125;
// As a shell has it.
inline constexpr int kNotFoundExitCode = 127;
inline constexpr int kCancelExitCode = 130;

}  // namespace muster
