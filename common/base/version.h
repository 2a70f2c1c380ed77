// Muster's releases.
#pragma once

#include "absl/strings/string_view.h"

namespace muster {

// "0.1.0".
const char* Version();

// Whether they are at most one release apart. Patch numbers do not count.
bool WorkTogether(absl::string_view version, absl::string_view other);

}  // namespace muster
