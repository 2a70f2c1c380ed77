// Finding an attempt's processes once their keeper is dead, by a mark in their environment.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace muster {

inline constexpr char kMarkVariable[] = "MUSTER_MARK";

// Sends SIGKILL to each process with this mark, and returns them. Repeat until there are none.
std::vector<int32_t> KillMarked(const std::string& mark);

}  // namespace muster
