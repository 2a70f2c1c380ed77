// A controller on this machine, with agents on others.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "common/trust/client_config.h"
#include "ctl/hosts/hostfile.h"
#include "ctl/up/cluster_folder.h"

namespace muster {

struct RemoteSettings {
  // To be reached by ssh. With none, they are the nodes of this Slurm allocation.
  std::vector<ListedHost> hosts;
  std::string host_folder = "~/.local/state/muster";
  Endpoint listen = {.host = "0.0.0.0"};
  // Where the hosts reach the controller. A port of 0 is the one that it listens on.
  std::optional<Endpoint> controller;
  std::optional<std::string> devices;
};

// Starts whatever of it is not running, and saves ctl's config. Returns the hosts that failed.
absl::StatusOr<std::vector<std::string>> StartRemoteCluster(ClusterFolder& folder,
                                                            const RemoteSettings& settings);

// Any cluster's, local too. Unless `force`, the folder stays if a host cannot be cleared.
absl::Status RemoveCluster(ClusterFolder& folder, bool force);

// A missing folder means that the cluster is gone, unless its controller still answers.
absl::Status CheckNotUpElsewhere(const ClientConfig& config);

}  // namespace muster
