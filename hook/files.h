// The hook's files, as they are built into muster-keeper.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

namespace muster {

// Returns each file's path within the hook's folder, and its content.
std::vector<std::pair<std::string_view, std::string_view>> HookFiles();

}  // namespace muster
