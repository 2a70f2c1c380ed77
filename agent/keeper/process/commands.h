// What the keeper and its stand-ins both have to know of the commands that a script starts.
#pragma once

#include <string>
#include <vector>

namespace muster {

// Set in the commands of ssh and pdsh.
inline constexpr char kThroughSshVariable[] = "MUSTER_THROUGH_SSH";

// Whether the command runs Python, even through `env`.
bool RunsPython(const std::vector<std::string>& command);

}  // namespace muster
