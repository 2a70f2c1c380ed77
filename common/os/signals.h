// Signal names.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// Reads SIGTERM, TERM, term or 15.
absl::StatusOr<int> ParseSignal(absl::string_view text);

// "SIGTERM", or "signal 40" for one with no name.
std::string SignalName(int signal);

bool IsSignal(int number);

// What a shell reports for a process that exited with `code`, or died of a `signal` other than 0.
inline int ShellStatus(int code, int signal) { return signal == 0 ? code : 128 + signal; }

// "exited with status 1", or "was killed by SIGKILL".
std::string DescribeExit(int code, int signal);

}  // namespace muster
