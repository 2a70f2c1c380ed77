// NCCL's own config files. NCCL takes a setting from them only if the environment lacks it, so
// Muster's default interface would silently replace the one that they name.
#pragma once

#include <string>
#include <vector>

#include "common/os/environment.h"

namespace muster {

inline constexpr char kNcclInterfaceVariable[] = "NCCL_SOCKET_IFNAME";

// Returns the files that NCCL would read in a process with this environment. NCCL takes `home` from
// the account, not from $HOME.
std::vector<std::string> NcclConfigFiles(Environment env, const std::string& home);

// This blocks on a hung mount, so the keeper runs it in a forked child, as the job's user. For that
// reason it allocates nothing.
bool AnyNamesNcclInterface(const std::vector<std::string>& files);

}  // namespace muster
