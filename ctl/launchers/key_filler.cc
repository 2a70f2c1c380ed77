#include "ctl/launchers/key_filler.h"

#include <algorithm>

#include "absl/strings/str_join.h"

#include "common/base/address.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"

namespace muster {
namespace {

template <typename... Words>
absl::Status Contradicts(const std::string& source, const Words&... job_says) {
  return Invalid(source, " contradicts the job's ", job_says..., "; remove one of them");
}

}  // namespace

absl::Status FillHostCount(const std::string& source, uint32_t count, v1::JobSpec& spec) {
  if (!HasHosts(spec)) spec.set_host_count(count);
  if (HostCount(spec) == count) return absl::OkStatus();
  return Contradicts(source, Count(HostCount(spec), "host"));
}

absl::Status FillHosts(const std::string& source, const std::vector<v1::HostRequest>& hosts,
                       v1::JobSpec& spec) {
  if (hosts.empty()) return Invalid(source, " leaves no host");
  RETURN_IF_ERROR(FillHostCount(source, hosts.size(), spec));
  if (spec.hosts().empty()) {
    spec.clear_host_count();
    spec.mutable_hosts()->Assign(hosts.begin(), hosts.end());
    return Annotate(CheckHosts(spec), source);
  }
  for (int i = 0; i < spec.hosts_size(); ++i) {
    v1::HostRequest& own = *spec.mutable_hosts(i);
    // Whether an address is that host's, only the controller knows.
    const bool comparable = IsIpAddress(own.name()) == IsIpAddress(hosts[i].name());
    if (comparable && own.name() != hosts[i].name()) {
      return Contradicts(source, "machine rank ", i, ", which is ", own.name());
    }
    if (own.slots() == 0) own.set_slots(hosts[i].slots());
    if (!hosts[i].has_gpus()) continue;
    if (own.has_gpus() && own.gpus().SerializeAsString() != hosts[i].gpus().SerializeAsString()) {
      return Contradicts(source, "GPUs on ", own.name());
    }
    *own.mutable_gpus() = hosts[i].gpus();
  }
  return absl::OkStatus();
}

absl::Status FillRanksPerHost(const std::string& source, uint32_t ranks, v1::JobSpec& spec) {
  if (spec.ranks_per_host() == 0) spec.set_ranks_per_host(ranks);
  if (spec.ranks_per_host() != ranks) {
    return Contradicts(source, "ranks_per_host: ", spec.ranks_per_host());
  }
  for (const v1::HostRequest& host : spec.hosts()) {
    if (host.ranks() != 0 && host.ranks() != ranks) {
      return Contradicts(source, Count(host.ranks(), "rank"), " on ", host.name());
    }
  }
  return absl::OkStatus();
}

absl::Status FillTotalRanks(const std::string& source, uint32_t ranks, v1::JobSpec& spec) {
  const bool uneven = std::ranges::any_of(spec.hosts(), [](const v1::HostRequest& host) {
    return host.ranks() != 0 || host.slots() != 0 || host.has_gpus();
  });
  if (uneven) {
    uint32_t total = 0;
    for (int i = 0; i < spec.hosts_size(); ++i) total += DemandOn(spec, i, 0).workers;
    if (total == ranks) return absl::OkStatus();
  }
  if (ranks % HostCount(spec) != 0) {
    return Invalid(source, " is the total, and cannot be shared evenly by ",
                   Count(HostCount(spec), "host"));
  }
  return FillRanksPerHost(absl::StrCat(source, " (", ranks / HostCount(spec), " a host)"),
                          ranks / HostCount(spec), spec);
}

absl::Status FillGpuIds(const std::string& source, const std::string& list, v1::JobSpec& spec) {
  const std::vector<std::string> ids = SplitList(list == "-1" ? "" : list);
  v1::GpuRequest wanted;
  wanted.set_count(0);
  if (!ids.empty()) wanted.mutable_ids()->mutable_ids()->Assign(ids.begin(), ids.end());
  RETURN_IF_ERROR(Annotate(CheckGpuRequest(wanted), source));
  const v1::GpuRequest& own = spec.gpus();
  if (own.has_ids() && !std::ranges::equal(own.ids().ids(), ids)) {
    return Contradicts(source, "gpu_ids: ", absl::StrJoin(own.ids().ids(), ","));
  }
  if (own.has_count() && own.count() != ids.size()) {
    return Contradicts(source, "gpus: ", own.count());
  }
  for (const v1::HostRequest& host : spec.hosts()) {
    if (host.has_gpus()) return Contradicts(source, "GPUs on ", host.name());
  }
  *spec.mutable_gpus() = wanted;
  return absl::OkStatus();
}

absl::Status FillPort(const std::string& source, uint32_t port, v1::JobSpec& spec) {
  if (spec.master_port() == 0) spec.set_master_port(port);
  if (port == 0 || spec.master_port() == port) return absl::OkStatus();
  return Contradicts(source, "master_port: ", spec.master_port());
}

absl::Status FillRestarts(const std::string& source, uint32_t count, v1::JobSpec& spec) {
  if (!spec.has_restarts()) spec.set_restarts(count);
  if (spec.restarts() == count) return absl::OkStatus();
  return Contradicts(source, "restarts: ", spec.restarts());
}

bool HasHosts(const v1::JobSpec& spec) { return spec.host_count() > 0 || !spec.hosts().empty(); }

}  // namespace muster
