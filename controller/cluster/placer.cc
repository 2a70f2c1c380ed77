#include "controller/cluster/placer.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "common/job_spec.h"
#include "common/text.h"

namespace muster {
namespace {

// Equal for jobs that ask for the same.
std::string RequestKey(const v1::JobSpec& spec, const std::string& user) {
  std::string key =
      absl::StrCat(user, " ", spec.host_count(), " ", spec.ranks_per_host(), " ", spec.slots(), " ",
                   spec.launcher(), " ", spec.master_addr(), " ", spec.has_gpus() ? "gpus " : "",
                   spec.master_port(), " ", spec.gpus().SerializeAsString());
  for (const v1::HostRequest& host : spec.hosts())
    absl::StrAppend(&key, " ", host.SerializeAsString());
  return key;
}

std::string DescribeUsers(const Host& host) {
  std::set<uint64_t> jobs;
  for (const auto& [id, lease] : host.leases) {
    if (!lease.gpu_ids.empty()) jobs.insert(lease.job_id);
  }
  std::vector<std::string> users;
  if (!jobs.empty())
    users.push_back((jobs.size() == 1 ? "job " : "jobs ") + absl::StrJoin(jobs, ", "));
  if (!host.busy_gpus.empty()) users.emplace_back("processes outside Muster");
  return absl::StrJoin(users, " and ");
}

std::string DescribeAbsent(const HostGroup& group) {
  std::vector<std::string> absent;
  for (const Host* host : group) {
    if (const std::string why = host->WhyUnavailable(); !why.empty()) {
      absent.push_back(absl::StrCat(host->name, " ", why));
    }
  }
  return absl::StrCat(absent.size() == 1 ? "a host: " : "hosts: ", ListSome(absent, 3));
}

}  // namespace

std::vector<v1::JobHost> Placer::Place(const v1::JobSpec& spec, const std::string& user) {
  std::string key = RequestKey(spec, user);
  if (hopeless_.contains(key)) return {};
  const std::vector<Offer> offers =
      BestOffers(spec, FindGroups(spec, user, hosts_).value_or(std::vector<HostGroup>()));
  if (offers.empty() || !std::ranges::all_of(offers, &Offer::whole)) {
    const size_t claimed_before = claimed_.size();
    for (const Offer& offer : offers) {
      for (const std::string& id : offer.gpu_ids) claimed_.emplace(offer.host, id);
    }
    if (claimed_.size() == claimed_before) hopeless_.insert(std::move(key));
    return {};
  }
  std::vector<v1::JobHost> placed;
  for (const Offer& offer : offers) {
    v1::JobHost& host = placed.emplace_back();
    host.set_name(offer.host->name);
    host.mutable_gpu_ids()->Assign(offer.gpu_ids.begin(), offer.gpu_ids.end());
  }
  return placed;
}

void Placer::Reset() {
  claimed_.clear();
  hopeless_.clear();
}

std::string Placer::Explain(const v1::JobSpec& spec, const std::string& user) const {
  const absl::StatusOr<std::vector<HostGroup>> groups = FindGroups(spec, user, hosts_);
  if (!groups.ok()) return absl::StrCat("the cluster to change: ", groups.status().message());
  const std::vector<Offer> offers = Placer(hosts_, ports_).BestOffers(spec, *groups);
  if (offers.empty()) return DescribeAbsent(groups->front());
  if (std::ranges::all_of(offers, &Offer::whole)) return "GPUs that earlier jobs in the queue need";
  return DescribeShortfall(offers, spec);
}

Placer::Offer Placer::OfferOf(const Host& host, const Demand& demand, uint32_t port) const {
  Offer offer{.host = &host};
  const size_t wanted = demand.gpus;
  const auto consider = [&](const std::string& id) {
    if (host.HolderOf(id) != nullptr || claimed_.contains(std::pair(&host, id))) return;
    if (offer.gpu_ids.size() < wanted) {
      offer.gpu_ids.push_back(id);
    } else if (wanted > 0) {
      ++offer.spare_gpus;
    }
  };
  // One that another process is using goes only to a job that names it.
  for (const std::string& id : demand.gpu_ids) consider(id);
  for (const v1::Device& device : host.info.devices()) {
    if (demand.gpu_ids.empty() && !host.busy_gpus.contains(device.id())) consider(device.id());
  }
  offer.missing_gpus = wanted - offer.gpu_ids.size();
  if (const auto lease = ports_.find({host.info.address(), port}); lease != ports_.end()) {
    offer.port_holder = lease->second;
  }
  return offer;
}

std::vector<Placer::Offer> Placer::BestOffers(const v1::JobSpec& spec,
                                              const HostGroup& group) const {
  const bool named = !spec.hosts().empty();
  std::vector<Offer> offers;
  for (size_t i = 0; i < group.size(); ++i) {
    if (!group[i]->WhyUnavailable().empty()) continue;
    const Demand demand = DemandOn(spec, i, group[i]->info.devices_size());
    offers.push_back(OfferOf(*group[i], demand, named && i > 0 ? 0 : spec.master_port()));
  }
  if (offers.size() < HostCount(spec)) return {};
  if (named) return offers;
  // The tightest fit leaves whole hosts for jobs that need them. CPU jobs spread out instead.
  std::ranges::stable_sort(offers, {}, [](const Offer& offer) {
    return std::tuple(!offer.whole(), offer.missing_gpus, offer.spare_gpus,
                      offer.host->leases.size());
  });
  offers.resize(HostCount(spec));
  // Only machine rank 0 binds the port.
  std::ranges::sort(offers, {}, [](const Offer& offer) {
    return std::tuple<bool, const std::string&>(offer.port_holder.has_value(), offer.host->name);
  });
  for (size_t i = 1; i < offers.size(); ++i) offers[i].port_holder.reset();
  return offers;
}

std::vector<Placer::Offer> Placer::BestOffers(const v1::JobSpec& spec,
                                              const std::vector<HostGroup>& groups) const {
  const auto shortfall = [](const std::vector<Offer>& offers) {
    size_t missing = 0;
    for (const Offer& offer : offers) missing += offer.missing_gpus + (offer.port_holder ? 1 : 0);
    return offers.empty() ? SIZE_MAX : missing;
  };
  std::vector<Offer> best;
  for (const HostGroup& group : groups) {
    std::vector<Offer> offers = BestOffers(spec, group);
    if (shortfall(offers) < shortfall(best)) best = std::move(offers);
  }
  return best;
}

std::string Placer::DescribeShortfall(const std::vector<Offer>& offers, const v1::JobSpec& spec) {
  std::vector<std::string> lacks;
  for (const Offer& offer : offers) {
    if (offer.missing_gpus > 0) {
      lacks.push_back(absl::StrCat(Count(offer.missing_gpus, "GPU"), " on ", offer.host->name,
                                   " (in use by ", DescribeUsers(*offer.host), ")"));
    } else if (offer.port_holder) {
      lacks.push_back(absl::StrCat("port ", spec.master_port(), " on ", offer.host->name,
                                   " (in use by job ", *offer.port_holder, ")"));
    }
  }
  return ListSome(lacks, 3);
}

}  // namespace muster
