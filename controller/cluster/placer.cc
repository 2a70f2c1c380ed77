#include "controller/cluster/placer.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "common/job/job_spec.h"

namespace muster {
namespace {

// Equal for jobs that ask for the same.
std::string RequestKey(const v1::JobSpec& spec, const std::string& user) {
  std::string key =
      absl::StrCat(user, " ", spec.host_count(), " ", spec.ranks_per_host(), " ", spec.slots(), " ",
                   spec.launcher(), " ", spec.master_addr(), " ", spec.has_gpus() ? "gpus " : "",
                   spec.master_port(), " ", spec.gpus().SerializeAsString());
  for (const v1::HostRequest& host : spec.hosts()) {
    absl::StrAppend(&key, " ", host.SerializeAsString());
  }
  for (const auto& [label, value] : spec.labels()) absl::StrAppend(&key, "\n", label, "=", value);
  absl::StrAppend(&key, "\n\n", absl::StrJoin(spec.exclude(), " "));
  return key;
}

std::string DescribeUsers(const Host& host) {
  std::set<uint64_t> jobs;
  for (const auto& [id, lease] : host.leases) {
    if (!lease.gpu_ids.empty()) jobs.insert(lease.job_id);
  }
  std::vector<std::string> users;
  if (!jobs.empty()) {
    users.push_back((jobs.size() == 1 ? "job " : "jobs ") + absl::StrJoin(jobs, ", "));
  }
  if (!host.busy_gpus.empty()) users.emplace_back("processes outside Muster");
  return absl::StrJoin(users, " and ");
}

std::string DescribeMisfit(const absl::Status& why) {
  return absl::StrCat("the cluster to change: ", why.message());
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
  const size_t claimed_before = claimed_.size();
  std::vector<v1::JobHost> placed = TakeOrClaim(offers);
  if (placed.empty() && claimed_.size() == claimed_before) hopeless_.insert(std::move(key));
  return placed;
}

std::vector<v1::JobHost> Placer::PlaceAgain(const v1::JobRecord& job) {
  return TakeOrClaim(OffersAgain(job));
}

std::vector<v1::JobHost> Placer::TakeOrClaim(const std::vector<Offer>& offers) {
  if (!std::ranges::all_of(offers, &Offer::whole)) {
    for (const Offer& offer : offers) {
      for (const std::string& id : offer.gpu_ids) claimed_.emplace(offer.host, id);
    }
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

std::string Placer::Explain(const v1::JobRecord& job, Explanations& known) const {
  const Placer unclaimed(hosts_, ports_);
  if (!job.attempts().empty()) return unclaimed.ExplainRestart(job);
  const auto [answer, added] = known.try_emplace(RequestKey(job.spec(), job.user()));
  if (added) answer->second = unclaimed.ExplainFirstStart(job.spec(), job.user());
  return answer->second;
}

std::string Placer::ExplainFirstStart(const v1::JobSpec& spec, const std::string& user) const {
  const absl::StatusOr<std::vector<HostGroup>> groups = FindGroups(spec, user, hosts_);
  if (!groups.ok()) return DescribeMisfit(groups.status());
  const std::vector<Offer> offers = BestOffers(spec, *groups);
  return offers.empty() ? DescribeAbsent(groups->front()) : DescribeShortfall(offers, spec);
}

std::string Placer::ExplainRestart(const v1::JobRecord& job) const {
  const absl::Status fits = FindGroups(job.spec(), job.user(), hosts_).status();
  if (!fits.ok()) return DescribeMisfit(fits);
  const std::vector<Offer> offers = OffersAgain(job);
  std::vector<std::string> absent;
  for (size_t i = 0; i < offers.size(); ++i) {
    const Host* host = offers[i].host;
    const std::string& name = job.attempts().rbegin()->shares(static_cast<int>(i)).host().name();
    if (host == nullptr) {
      const std::string why = hosts_.contains(name) ? hosts_.at(name).WhyUnavailable() : "";
      absent.push_back(
          absl::StrCat("a host in place of ", name, why.empty() ? "" : ", which ", why));
    } else if (const std::string why = host->WhyUnavailable(); !why.empty()) {
      absent.push_back(absl::StrCat(host->name, ", which ", why));
    }
  }
  return absent.empty() ? DescribeShortfall(offers, job.spec()) : ListSome(absent, 3);
}

std::vector<Placer::Offer> Placer::OffersAgain(const v1::JobRecord& job) const {
  const v1::JobSpec& spec = job.spec();
  const auto& shares = job.attempts().rbegin()->shares();
  absl::flat_hash_set<std::string> last_hosts;
  for (const v1::Share& share : shares) last_hosts.insert(share.host().name());
  const auto was_used = [&](const Host* host) { return last_hosts.contains(host->name); };
  const auto is_kept = [&](const Host* host) {
    return was_used(host) && (!spec.hosts().empty() || !host->IsOutOfService());
  };
  const std::vector<HostGroup> groups =
      FindGroups(spec, job.user(), hosts_).value_or(std::vector<HostGroup>(1));
  const HostGroup& group = *std::ranges::max_element(
      groups, {}, [&](const HostGroup& hosts) { return std::ranges::count_if(hosts, is_kept); });
  // With no host to keep, any kind will do.
  if (std::ranges::none_of(group, is_kept)) {
    std::vector<Offer> fresh = BestOffers(spec, groups);
    fresh.resize(shares.size());
    return fresh;
  }

  absl::flat_hash_map<std::string, const Host*> kept;
  std::vector<Offer> spares;
  for (const Host* host : group) {
    if (is_kept(host)) kept[host->name] = host;
    if (was_used(host) || !host->WhyUnavailable().empty()) continue;
    spares.push_back(OfferOf(*host, DemandOn(spec, 0, host->info.devices_size()), 0));
  }
  std::ranges::stable_sort(spares, {}, [](const Offer& offer) {
    return std::tuple(offer.missing_gpus, offer.spare_gpus, offer.host->leases.size());
  });
  std::vector<Offer> offers(shares.size());
  auto spare = spares.begin();
  for (int i = 0; i < shares.size(); ++i) {
    const v1::JobHost& last = shares[i].host();
    const Host* host = kept[last.name()];
    if (host == nullptr && spare != spares.end()) host = (spare++)->host;
    if (host == nullptr) continue;
    offers[i] =
        OfferOf(*host, DemandOn(spec, i, host->info.devices_size()),
                i == 0 ? spec.master_port() : 0, {last.gpu_ids().begin(), last.gpu_ids().end()});
  }
  return offers;
}

Placer::Offer Placer::OfferOf(const Host& host, const Demand& demand, uint32_t port,
                              const std::vector<std::string>& preferred_gpus) const {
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
  std::vector<std::string> others =
      demand.gpu_ids.empty() ? host.GpuIds() : std::vector<std::string>();
  std::ranges::stable_partition(
      others, [&](const std::string& id) { return std::ranges::count(preferred_gpus, id) > 0; });
  for (const std::string& id : others) {
    if (!host.busy_gpus.contains(id)) consider(id);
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
  if (std::ranges::all_of(offers, &Offer::whole)) return "GPUs that earlier jobs in the queue need";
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
