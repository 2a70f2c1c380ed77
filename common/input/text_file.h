// Reading text that a person saved, with whatever editor.
#pragma once

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

inline constexpr size_t kMaxTextFileBytes = size_t{1} << 20;

// Turns UTF-8, UTF-16 or UTF-32, with or without a byte order mark and with any line ends, into
// UTF-8 with "\n". Errors start with `origin` and the line.
absl::StatusOr<std::string> DecodeText(absl::string_view bytes, absl::string_view origin);

// Returns the bytes of a text file, which are not decoded.
absl::StatusOr<std::string> ReadSavedText(const std::string& path);

absl::StatusOr<std::string> ReadTextFile(const std::string& path);

}  // namespace muster
