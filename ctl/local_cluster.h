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
  // They are this machine's own, so the agent can watch them. Otherwise they are only declared.
  bool real_devices = false;
};

// local0, local1, ... with no devices.
std::vector<LocalHost> NumberedHosts(size_t count);

// The ids of this machine's GPUs.
absl::StatusOr<std::vector<std::string>> FindLocalGpus();

// Gives each host an equal share of the GPUs.
void ShareGpus(const std::vector<std::string>& gpus, std::vector<LocalHost>& hosts);

// Returns once every agent has connected. The folder must be missing or empty. The daemons outlive
// this process; on a failure none is left.
absl::StatusOr<ClientConfig> StartLocalCluster(const std::string& folder,
                                               const std::vector<LocalHost>& hosts);

// Ends its daemons and any ranks, and removes the folder. It may be gone already.
absl::Status StopLocalCluster(const std::string& folder);

}  // namespace muster
