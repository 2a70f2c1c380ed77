// Starting and stopping agents through the user's own ssh.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "ctl/client/client.h"
#include "ctl/hosts/hostfile.h"
#include "ctl/up/cluster_folder.h"
#include "ctl/up/joining.h"

namespace muster {

// Copies the programs into a folder of each host's own within `parent`, and has it join. Hosts that
// are connected are left alone. It says how each one fares.
absl::StatusOr<Joined> StartSshHosts(ClusterFolder& folder, Client& client,
                                     const std::vector<ListedHost>& hosts,
                                     const std::string& parent, const JoinSettings& settings);

// Ends their agents and removes their folders. It names those where it cannot, and only they stay
// in the record.
absl::Status StopSshHosts(ClusterFolder& folder);

}  // namespace muster
