#include "controller/cluster/fit.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/str_join.h"

#include "common/job_spec.h"
#include "common/status.h"
#include "common/text.h"

namespace muster {
namespace {

absl::Status CheckHost(const Host& host, const v1::GpuRequest& gpus, uint32_t ranks,
                       const std::string& user) {
  if (const std::string why = host.WhyNotFor(user); !why.empty()) {
    return Refused(host.name, " ", why);
  }
  const auto& devices = host.info.devices();
  for (const std::string& id : gpus.ids().ids()) {
    if (std::ranges::find(devices, id, &v1::Device::id) != devices.end()) continue;
    return Refused(host.name, " has no GPU ", id, "; it has ",
                   devices.empty() ? "none" : absl::StrJoin(host.GpuIds(), ","));
  }
  const uint32_t installed = devices.size();
  const uint32_t wanted = GpuCount(gpus).value_or(installed);
  if (wanted > installed) {
    return Refused(host.name, " has ", Count(installed, "GPU"), ", and the job asks for ", wanted);
  }
  return Annotate(CheckRanksFitGpus(ranks, wanted), host.name);
}

absl::StatusOr<HostGroup> FindNamed(const v1::JobSpec& spec, const std::string& user,
                                    const Hosts& hosts) {
  HostGroup group;
  for (const v1::HostRequest& request : spec.hosts()) {
    const auto host = hosts.find(request.name());
    if (host == hosts.end()) {
      std::vector<std::string> names;
      for (const auto& [name, known] : hosts) names.push_back(name);
      return Refused("the cluster has no host ", Quoted(request.name()), " (it has ",
                     ListSome(names), ")", DidYouMean(request.name(), names));
    }
    RETURN_IF_ERROR(
        CheckHost(host->second, GpusOn(spec, group.size()), RanksOn(spec, group.size()), user));
    group.push_back(&host->second);
  }
  return group;
}

absl::StatusOr<std::vector<HostGroup>> FindAlike(const v1::JobSpec& spec, const std::string& user,
                                                 const Hosts& hosts) {
  const std::optional<uint32_t> gpus = GpuCount(spec.gpus());
  // Where there are GPUs, "all" never means a quiet run on the hosts that have none.
  const bool needs_gpus = !gpus && std::ranges::any_of(hosts, [](const auto& entry) {
    return !entry.second.info.devices().empty();
  });
  absl::Status first_misfit;
  std::map<int, HostGroup> by_kind;
  for (const auto& [name, host] : hosts) {
    absl::Status fits = CheckHost(host, spec.gpus(), spec.ranks_per_host(), user);
    if (fits.ok() && needs_gpus && host.info.devices().empty()) {
      fits = Refused(name, " has no GPU (set gpus: 0 for a CPU job)");
    }
    if (fits.ok()) by_kind[gpus == 0 ? 0 : host.info.devices_size()].push_back(&host);
    first_misfit.Update(fits);
  }

  std::vector<HostGroup> groups;
  size_t largest = 0;
  for (auto& [kind, group] : by_kind) {
    largest = std::max(largest, group.size());
    if (group.size() >= HostCount(spec)) groups.push_back(std::move(group));
  }
  if (!groups.empty()) return groups;
  const std::string need = absl::StrCat("it needs ", Count(HostCount(spec), "host"));
  if (hosts.size() < HostCount(spec)) return Refused(need, ", and the cluster has ", hosts.size());
  if (by_kind.size() > 1) {
    return Refused(need, " with the same GPUs, and at most ", largest,
                   " are alike; name the hosts to mix them");
  }
  return Refused(need, ", and ", largest, " of ", hosts.size(),
                 " suit it: ", first_misfit.message());
}

}  // namespace

absl::StatusOr<std::vector<HostGroup>> FindGroups(const v1::JobSpec& spec, const std::string& user,
                                                  const Hosts& hosts) {
  if (hosts.empty()) return Refused("no host has joined the cluster; start muster-agent on one");
  if (spec.hosts().empty()) return FindAlike(spec, user, hosts);
  ASSIGN_OR_RETURN(HostGroup named, FindNamed(spec, user, hosts));
  return std::vector<HostGroup>{std::move(named)};
}

}  // namespace muster
