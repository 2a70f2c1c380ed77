// The files of assets/, which CMake builds in.
#pragma once

#include <optional>

#include "absl/strings/string_view.h"

namespace muster {

std::optional<absl::string_view> FindAsset(absl::string_view name);

}  // namespace muster
