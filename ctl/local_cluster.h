// A whole cluster on this machine: a controller, and agents that stand in for hosts.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "common/client_config.h"

namespace muster {

inline constexpr size_t kMaxLocalHosts = 256;

struct LocalHost {
  std::string name;
  std::vector<std::string> devices;
};

// local0, local1, ... with no devices.
std::vector<LocalHost> NumberedHosts(size_t count);

// Returns once every agent has connected. The folder must be missing or empty. The daemons outlive
// this process; on a failure none is left.
absl::StatusOr<ClientConfig> StartLocalCluster(const std::string& folder,
                                               const std::vector<LocalHost>& hosts);

// Ends its daemons and any ranks, and removes the folder. It may be gone already.
absl::Status StopLocalCluster(const std::string& folder);

}  // namespace muster
