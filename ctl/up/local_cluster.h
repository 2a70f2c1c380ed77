// A whole cluster on this machine: a controller, and agents that stand in for hosts.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "common/trust/client_config.h"
#include "ctl/up/cluster_folder.h"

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

// Returns once every agent has connected.
absl::StatusOr<ClientConfig> StartLocalCluster(ClusterFolder& folder,
                                               const std::vector<LocalHost>& hosts);

}  // namespace muster
