// A folder that is filled under another name, and then appears whole or not at all.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"

namespace muster {

// Runs `fill` with a new, empty folder as the current one, and then renames that to `folder`. If
// another host that shares the disk makes `folder` first, that one is kept. It also removes drafts
// that killed processes have left beside `folder`.
absl::Status MakeThroughDraft(const std::string& folder, const std::function<absl::Status()>& fill);

}  // namespace muster
