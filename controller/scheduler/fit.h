// Which hosts could ever run a job, however busy they are now.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "controller/hosts/host.h"
#include "proto/job.pb.h"

namespace muster {

// Hosts that can serve a job together.
using HostGroup = std::vector<const Host*>;

absl::Status NoSuchHost(const std::string& name, const Hosts& hosts);

// Where the job gives a host by its address or its full domain name, puts the host's own name.
// It also sorts `exclude`, as FindGroups needs.
absl::Status UseOwnNames(v1::JobSpec& spec, const Hosts& hosts);

// Returns false if a job that gives a count of hosts can never use this one.
bool MaySuit(const Host& host, const v1::JobSpec& spec, const std::string& user);

// For a job that names its hosts: one group, of those hosts in order. For one that gives a count:
// each group of like hosts that is large enough. With no group, the error says why.
absl::StatusOr<std::vector<HostGroup>> FindGroups(const v1::JobSpec& spec, const std::string& user,
                                                  const Hosts& hosts);

}  // namespace muster
