#include "controller/scheduler/fit.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"

#include "common/base/address.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/capabilities.h"
#include "common/job/job_spec.h"
#include "common/job/services.h"

namespace muster {
namespace {

// Checks everything but the capabilities of the host's agent.
absl::Status CheckHost(const Host& host, const v1::JobSpec& spec, size_t machine_rank,
                       const std::string& user) {
  if (const std::string why = host.WhyNotFor(user); !why.empty()) {
    return Refused(host.name, " ", why);
  }
  for (const auto& [key, value] : spec.labels()) {
    const auto own = host.info.labels().find(key);
    if (own != host.info.labels().end() && own->second == value) continue;
    return Refused(host.name, " lacks the label ", key, "=", value);
  }
  if (std::ranges::binary_search(spec.exclude(), host.name)) {
    return Refused(host.name, " is excluded");
  }
  if (HostCount(spec) > 1 && IsLoopback(spec.master_addr()) && !IsLoopback(host.info.address())) {
    return Refused("master_addr ", spec.master_addr(),
                   " is a loopback address, which no other "
                   "machine can reach; leave the key out");
  }
  const auto& devices = host.info.devices();
  const Demand demand = DemandAt(spec, machine_rank, devices.size());
  for (const std::string& id : demand.gpu_ids) {
    if (std::ranges::find(devices, id, &v1::Device::id) != devices.end()) continue;
    return Refused(host.name, " has no GPU ", id, "; it has ",
                   devices.empty() ? "none" : absl::StrJoin(host.GpuIds(), ","));
  }
  if (std::cmp_greater(demand.gpus, devices.size())) {
    return Refused(
        host.name, " has ", Count(devices.size(), "GPU"), ", and the job asks for ", demand.gpus,
        demand.service_gpus == 0 ? "" : absl::StrCat(", with its services' ", demand.service_gpus));
  }
  if (spec.launcher().empty() && !demand.workers_given && demand.workers > 1) {
    return Refused("its command would run ", demand.workers, " times on ", host.name,
                   ", once a GPU; set 'launcher: host' to run it once a host, or 'launcher: torch' "
                   "if that is meant");
  }
  return Annotate(CheckDemand(demand), host.name);
}

// Collects the hosts that would suit a job if their agents were newer.
struct OldAgents {
  // Returns whether the host is one of them.
  bool Add(const Host& host, const v1::JobSpec& spec, size_t machine_rank) {
    Demand demand = DemandAt(spec, machine_rank, host.info.devices_size());
    demand.gpus -= demand.service_gpus;
    std::vector<absl::string_view> missing = CapabilitiesNeeded(spec, demand);
    std::erase_if(missing, [&](absl::string_view name) { return HasCapability(host.info, name); });
    if (missing.empty()) return false;
    capability = missing.front();
    names.push_back(host.name);
    return true;
  }

  absl::Status Refusal() const {
    return Refused("it needs agents with the capability ", capability, "; upgrade muster-agent on ",
                   ListSome(names));
  }

  absl::string_view capability;
  std::vector<std::string> names;
};

absl::StatusOr<HostGroup> FindNamed(const v1::JobSpec& spec, const std::string& user,
                                    const Hosts& hosts) {
  HostGroup group;
  OldAgents old;
  for (uint32_t place = 0, count = PlaceCount(spec); place < count; ++place) {
    const auto host = hosts.find(HostNamedAt(spec, place));
    if (host == hosts.end()) return NoSuchHost(HostNamedAt(spec, place), hosts);
    RETURN_IF_ERROR(CheckHost(host->second, spec, group.size(), user));
    old.Add(host->second, spec, group.size());
    group.push_back(&host->second);
  }
  if (!old.names.empty()) return old.Refusal();
  return group;
}

absl::StatusOr<std::vector<HostGroup>> FindAlike(const v1::JobSpec& spec, const std::string& user,
                                                 const Hosts& hosts, const HostGroup& among) {
  const std::vector<PlaceRun> runs = RunsOfPlaces(spec);
  const uint32_t count = PlaceCount(spec);
  const auto service_takes_all = [](const v1::Service& service) {
    return service.beside() == v1::Service::NONE && !service.has_gpus();
  };
  const bool takes_all = spec.gpus().choice_case() == v1::GpuRequest::CHOICE_NOT_SET ||
                         std::ranges::any_of(spec.services(), service_takes_all);
  const bool takes_none = spec.gpus().has_count() && DemandAt(spec, runs[0].first, 1).gpus == 0;
  // Where there are GPUs, "all" never means a quiet run on the hosts that have none.
  const bool needs_gpus = takes_all && std::ranges::any_of(hosts, [](const auto& entry) {
                            return !entry.second.info.devices().empty();
                          });
  absl::Status first_misfit;
  OldAgents old;
  std::map<absl::string_view, HostGroup> by_kind;
  for (const Host* candidate : among) {
    const Host& host = *candidate;
    absl::Status fits;
    for (const PlaceRun& run : runs) fits.Update(CheckHost(host, spec, run.first, user));
    if (fits.ok() && needs_gpus && host.info.devices().empty()) {
      fits = Refused(host.name, " has no GPU (set gpus: 0 for a CPU job)");
    }
    if (fits.ok() && !old.Add(host, spec, 0)) {
      by_kind[takes_none ? absl::string_view() : host.kind].push_back(&host);
    }
    first_misfit.Update(fits);
  }

  std::vector<HostGroup> groups;
  size_t largest = 0;
  for (auto& [kind, group] : by_kind) {
    largest = std::max(largest, group.size());
    if (group.size() >= count) groups.push_back(std::move(group));
  }
  if (!groups.empty()) return groups;
  const std::string need = absl::StrCat("it needs ", Count(count, "host"),
                                        count > HostCount(spec) ? " with its services'" : "");
  if (hosts.size() < count) return Refused(need, ", and the cluster has ", hosts.size());
  if (!old.names.empty()) return old.Refusal();
  if (by_kind.empty()) return first_misfit;
  if (by_kind.size() > 1) {
    return Refused(need, " with the same GPUs, and at most ", largest,
                   " are alike; name the hosts to mix them");
  }
  return Refused(need, ", and ", largest, " of ", hosts.size(),
                 " suit it: ", first_misfit.message());
}

}  // namespace

std::string DescribeMisfit(const absl::Status& why) {
  return absl::StrCat("the cluster to change: ", why.message());
}

uint32_t MostGpus(const v1::JobSpec& spec, const std::vector<HostGroup>& groups) {
  uint32_t most = 0;
  for (const HostGroup& group : groups) {
    uint32_t gpus = 0;
    for (size_t i = 0; i < PlaceCount(spec) + spec.spares() && i < group.size(); ++i) {
      // A spare is like the first host.
      gpus += DemandAt(spec, i < PlaceCount(spec) ? i : 0, group[i]->info.devices_size()).gpus;
    }
    most = std::max(most, gpus);
  }
  return most;
}

Demand DemandOf(const v1::JobRecord& job, size_t place, const Host& host) {
  const int installed =
      job.attempts().empty()
          ? host.info.devices_size()
          : AllGpus(job.attempts(0).assignments(static_cast<int>(place)).host()).size();
  return DemandAt(job.spec(), place, installed);
}

std::set<std::string> BlamedHosts(const v1::JobRecord& job) {
  std::set<std::string> names;
  for (const v1::AttemptRecord& attempt : job.attempts()) {
    const v1::Cause& cause = attempt.cause();
    if (cause.kind() == v1::Cause::HARDWARE || cause.restart() == v1::Cause::HELPS_ELSEWHERE) {
      names.insert(cause.host());
    }
  }
  return names;
}

bool MaySuit(const Host& host, const v1::JobSpec& spec, const std::string& user) {
  return CheckHost(host, spec, 0, user).ok();
}

absl::Status NoSuchHost(const std::string& name, const Hosts& hosts) {
  std::vector<std::string> names;
  for (const auto& [known, host] : hosts) names.push_back(known);
  return Refused("the cluster has no host ", Quoted(name), " (it has ", ListSome(names), ")",
                 DidYouMean(name, names));
}

absl::Status UseOwnNames(v1::JobSpec& spec, const Hosts& hosts) {
  // Null where an address has several agents.
  std::map<std::string, const Host*> by_address;
  std::vector<std::string*> names;
  for (v1::HostRequest& request : *spec.mutable_hosts()) names.push_back(request.mutable_name());
  for (std::string& name : *spec.mutable_exclude()) names.push_back(&name);
  for (v1::Service& service : *spec.mutable_services()) {
    for (std::string& name : *service.mutable_hosts()) names.push_back(&name);
  }
  for (std::string* given : names) {
    const std::string name = *given;
    if (hosts.contains(name)) continue;
    if (by_address.empty()) {
      for (const auto& [own_name, host] : hosts) {
        const auto [entry, added] = by_address.emplace(host.info.address(), &host);
        if (!added) entry->second = nullptr;
      }
    }
    const std::string first_label = name.substr(0, name.find('.'));
    if (const auto host = by_address.find(name);
        host != by_address.end() && host->second != nullptr) {
      *given = host->second->name;
    } else if (!IsIpAddress(name) && hosts.contains(first_label)) {
      *given = first_label;
    }
  }
  // A misspelt name would let the job onto the very host that it is to avoid.
  for (const std::string& name : spec.exclude()) {
    if (!hosts.contains(name)) return Annotate(NoSuchHost(name, hosts), "exclude");
  }
  std::ranges::sort(*spec.mutable_exclude());
  RETURN_IF_ERROR(Annotate(CheckHosts(spec), "hosts"));
  return Annotate(CheckServices(spec), "services");
}

absl::StatusOr<std::vector<HostGroup>> FindGroups(const v1::JobSpec& spec, const std::string& user,
                                                  const Hosts& hosts) {
  if (hosts.empty()) return Refused("no host has joined the cluster; start muster-agent on one");
  if (spec.hosts().empty()) {
    HostGroup all;
    all.reserve(hosts.size());
    for (const auto& [name, host] : hosts) all.push_back(&host);
    return FindAlike(spec, user, hosts, all);
  }
  ASSIGN_OR_RETURN(HostGroup named, FindNamed(spec, user, hosts));
  return std::vector<HostGroup>{std::move(named)};
}

HostGroup NamedThatSuit(const v1::JobSpec& spec, const std::string& user, const Hosts& hosts) {
  HostGroup group;
  for (int place = 0; place < spec.hosts_size(); ++place) {
    const auto host = hosts.find(spec.hosts(place).name());
    if (host != hosts.end() && CheckHost(host->second, spec, place, user).ok() &&
        !OldAgents().Add(host->second, spec, place)) {
      group.push_back(&host->second);
    }
  }
  return group;
}

std::vector<HostGroup> FindGroupsAmong(const v1::JobSpec& spec, const std::string& user,
                                       const Hosts& hosts, const HostGroup& among) {
  if (among.empty()) return {};
  return FindAlike(spec, user, hosts, among).value_or(std::vector<HostGroup>());
}

}  // namespace muster
