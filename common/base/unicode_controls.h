// Characters beyond ASCII that act on the text around them. A terminal takes the C1 controls for
// commands, and bidirectional marks and line separators reorder or break what it shows.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// Writes each as \uNNNN, and leaves all other bytes alone. JSON keeps its meaning, since that is
// JSON's own escape.
std::string EscapeUnicodeControls(absl::string_view text);

}  // namespace muster
