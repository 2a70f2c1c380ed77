// Which hosts could ever run a job, however busy they are now.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "common/job/job_spec.h"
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
// The same for a job that gives a count, with only the hosts in `among`.
std::vector<HostGroup> FindGroupsAmong(const v1::JobSpec& spec, const std::string& user,
                                       const Hosts& hosts, const HostGroup& among);
// Of the hosts that the job names, those that could still run it.
HostGroup NamedThatSuit(const v1::JobSpec& spec, const std::string& user, const Hosts& hosts);

// Returns the most GPUs that the job and its spares could get in any of the groups.
uint32_t MostGpus(const v1::JobSpec& spec, const std::vector<HostGroup>& groups);

// Says that FindGroups failed in that way, to follow the words "waiting for".
std::string DescribeMisfit(const absl::Status& why);

// After the first attempt, "all of a host's GPUs" means as many as it had then. So a host that has
// lost a GPU, or a larger one that stands in, cannot change the size of the world. `place` is the
// machine rank in an attempt that has all the job's hosts.
Demand DemandOf(const v1::JobRecord& job, size_t place, const Host& host);

// The hosts on which the job's attempts have met broken hardware, or a fault that no other had.
std::set<std::string> BlamedHosts(const v1::JobRecord& job);

}  // namespace muster
