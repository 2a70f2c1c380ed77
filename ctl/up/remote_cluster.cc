#include "ctl/up/remote_cluster.h"

#include <algorithm>

#include "common/base/status.h"
#include "common/os/account.h"
#include "common/os/files.h"
#include "common/os/interfaces.h"
#include "ctl/client/client.h"
#include "ctl/client/config_file.h"
#include "ctl/up/slurm_hosts.h"
#include "ctl/up/ssh_hosts.h"

namespace muster {
namespace {

// Returns the controller's addresses, for each host to try. Loopback comes last, for this machine.
absl::StatusOr<std::vector<Endpoint>> WaysToReach(const Endpoint& listening,
                                                  std::optional<Endpoint> given) {
  if (given && given->port == 0) given->port = listening.port;
  if (given || !IsWildcard(listening.host)) return std::vector{given.value_or(listening)};
  ASSIGN_OR_RETURN(const std::vector<Interface> interfaces, ListInterfaces());
  std::vector<Endpoint> ways;
  for (const Interface& interface : interfaces) {
    if (CheckAddress(interface.address).ok()) ways.push_back({interface.address, listening.port});
  }
  std::ranges::stable_partition(ways, [](const Endpoint& way) { return !IsLoopback(way.host); });
  return ways;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> StartRemoteCluster(ClusterFolder& folder,
                                                            const RemoteSettings& settings) {
  const bool was_up = !folder.record().listen().empty();
  ASSIGN_OR_RETURN(ClientConfig config, folder.StartController(settings.listen));
  Client client(config);
  // An earlier run may have saved a better address than the controller's own.
  if (const absl::StatusOr<ClientConfig> earlier = ReadClientConfig(ConfigPath());
      earlier.ok() && earlier->started_in == config.started_in && was_up) {
    config.controllers = earlier->controllers;
  }
  RETURN_IF_ERROR(SaveConfig(config));
  ASSIGN_OR_RETURN(const Endpoint listening, ParseEndpoint(folder.record().listen(), 0));
  JoinSettings join{.devices = settings.devices};
  ASSIGN_OR_RETURN(join.controllers, WaysToReach(listening, settings.controller));
  ASSIGN_OR_RETURN(join.owner, CurrentUserName());
  ASSIGN_OR_RETURN(const Joined joined,
                   settings.hosts.empty()
                       ? StartSlurmHosts(folder, join)
                       : StartSshHosts(folder, client, settings.hosts, settings.host_folder, join));
  // Save an address that a host reached, so that the config also works from a shared home folder.
  if (!settings.controller && !joined.address.empty()) {
    config.controllers.front().host = joined.address;
    RETURN_IF_ERROR(SaveConfig(config));
  }
  return joined.failed;
}

absl::Status CheckNotUpElsewhere(const ClientConfig& config) {
  if (PathExists(config.started_in)) return absl::OkStatus();
  if (!Client(config).CallOnce(rpc::kListHosts, v1::ListHostsRequest()).ok()) {
    return absl::OkStatus();
  }
  return Refused("the cluster is up at ", FormatControllers(config.controllers),
                 ", but its folder ", config.started_in,
                 " is not on this machine; run 'ctl down' where you ran 'ctl up', or "
                 "forget the cluster with 'ctl down --force'");
}

absl::Status RemoveCluster(ClusterFolder& folder, bool force) {
  absl::Status cleared = StopSshHosts(folder);
  cleared.Update(StopSlurmHosts(folder));
  if (cleared.ok() || force) return folder.Remove();
  RETURN_IF_ERROR(folder.Stop());
  return cleared;
}

}  // namespace muster
