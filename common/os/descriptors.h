// Reading and writing descriptors that were inherited, which may or may not block.
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace muster {

// Reads once, up to 64 KiB. Returns "" at the end or on an error, and nothing if it would block.
std::optional<std::string> ReadSome(int fd);

// Waits up to `limit` for data or for the end.
bool IsReadable(int fd, absl::Duration limit = absl::ZeroDuration());

// Writes it all, and waits for room even if the descriptor is non-blocking.
absl::Status WritePatiently(int fd, absl::string_view data);

// Whether standard input is anything but /dev/null.
bool HasInput();

// Opens /dev/null as each of the descriptors 0 to 2 that is closed, so that no socket takes its
// place.
void FillStandardStreams();

}  // namespace muster
