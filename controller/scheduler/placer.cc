#include "controller/scheduler/placer.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/job_spec.h"

namespace muster {
namespace {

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

bool IsAvailable(const Host& host) { return host.WhyUnavailable().empty(); }

// After the first attempt, "all of a host's GPUs" means as many as it had then. So a host that has
// lost a GPU, or a larger one that stands in, cannot change the size of the world.
Demand DemandOf(const v1::JobRecord& job, size_t machine_rank, const Host& host) {
  const int installed =
      job.attempts().empty()
          ? host.info.devices_size()
          : job.attempts(0).assignments(static_cast<int>(machine_rank)).host().gpu_ids_size();
  return DemandOn(job.spec(), machine_rank, installed);
}

// Why a restart cannot use the host for some time, as the end of a sentence. Empty if it can.
std::string WhyNotAgain(const v1::JobRecord& job, size_t machine_rank, const Host& host) {
  if (host.IsOutOfService()) return host.WhyUnavailable();
  // It is not drained only because of the cap, and the next attempt would fail there too.
  if (host.defects.contains(v1::Defect::HEALTH_CHECK_FAILED)) return "fails its health check";
  const uint32_t needed = DemandOf(job, machine_rank, host).gpus;
  if (std::cmp_greater_equal(host.info.devices_size(), needed)) return "";
  return absl::StrCat("has ", Count(host.info.devices_size(), "GPU"), ", where the job had ",
                      needed);
}

// The hosts on which the job's attempts have met what looked like broken hardware.
absl::flat_hash_set<std::string> BlamedHosts(const v1::JobRecord& job) {
  absl::flat_hash_set<std::string> names;
  for (const v1::AttemptRecord& attempt : job.attempts()) {
    if (attempt.cause().kind() == v1::Cause::HARDWARE) names.insert(attempt.cause().host());
  }
  return names;
}

}  // namespace

std::string RequestKey(const v1::JobRecord& job) {
  const v1::JobSpec& spec = job.spec();
  std::string key = absl::StrCat(job.user(), " ", spec.host_count(), " ", spec.ranks_per_host(),
                                 " ", spec.slots(), " ", spec.launcher(), " ", spec.master_addr(),
                                 " ", spec.has_gpus() ? "gpus " : "", spec.master_port(), " ",
                                 spec.gpus().SerializeAsString());
  for (const v1::HostRequest& host : spec.hosts()) {
    absl::StrAppend(&key, " ", host.SerializeAsString());
  }
  for (const auto& [label, value] : spec.labels()) absl::StrAppend(&key, "\n", label, "=", value);
  absl::StrAppend(&key, "\n\n", absl::StrJoin(spec.exclude(), " "));
  return key;
}

std::vector<v1::JobHost> Placer::Place(const v1::JobRecord& job, absl::Time now) {
  return job.attempts().empty() ? PlaceFirst(job, now) : PlaceAgain(job, now);
}

std::vector<v1::JobHost> Placer::PlaceFirst(const v1::JobRecord& job, absl::Time now) {
  // A job that came after the host had gone has no place to keep.
  const auto is_worth_waiting_for = [&](const Host& host) {
    const std::optional<absl::Time>& since = host.unavailable_since;
    return !since || (FromProto(job.submit_time()) < *since &&
                      IsBefore(*since + kClaimsOutlastAHostFor, now));
  };
  if (!MayGetAnything(job, is_worth_waiting_for)) return {};
  const std::vector<Offer> offers =
      BestOffers(job, FindGroups(job.spec(), job.user(), hosts_).value_or(std::vector<HostGroup>()),
                 is_worth_waiting_for);
  if (!offers.empty() && std::ranges::all_of(offers, &Offer::whole)) return Take(job, offers);
  Claim(offers);
  return {};
}

bool Placer::HasRoom(const Host& host) const {
  return std::ranges::any_of(host.info.devices(), [&](const v1::Device& gpu) {
    return host.HolderOf(gpu.id()) == nullptr && !claimed_.contains(std::pair(&host, gpu.id()));
  });
}

bool Placer::MayGetAnything(const v1::JobRecord& job, HostFilter counts) {
  if (!std::exchange(room_is_known_, true)) {
    for (const auto& [name, host] : hosts_) {
      hosts_with_gpus_ += host.info.devices().empty() ? 0 : 1;
      if (HasRoom(host)) with_room_[name] = &host;
    }
  }
  const v1::JobSpec& spec = job.spec();
  if (spec.hosts().empty()) {
    return DemandOn(spec, 0, hosts_with_gpus_ > 0 ? 1 : 0).gpus == 0 ||
           std::ranges::any_of(with_room_, [&](const auto& entry) {
             return counts(*entry.second) && MaySuit(*entry.second, spec, job.user());
           });
  }
  const auto has_room = [&](const v1::HostRequest& host) {
    return with_room_.contains(host.name());
  };
  if (!with_room_.empty() && std::ranges::any_of(spec.hosts(), has_room)) return true;
  // This spares most jobs the lookups below.
  if (DemandOn(spec, 0, hosts_with_gpus_ == hosts_.size() ? 1 : 0).gpus > 0) return false;
  for (int i = 0; i < spec.hosts_size(); ++i) {
    const auto host = hosts_.find(spec.hosts(i).name());
    if (host == hosts_.end() || DemandOf(job, i, host->second).gpus > 0) return false;
  }
  return true;
}

std::vector<v1::JobHost> Placer::PlaceAgain(const v1::JobRecord& job, absl::Time now) {
  const std::vector<Offer> offers = OffersAgain(job);
  const bool backing_off = IsBefore(FromProto(job.restart_time()), now);
  if (!backing_off && std::ranges::all_of(offers, &Offer::whole)) return Take(job, offers);
  const bool lacks_a_host = std::ranges::count(offers, nullptr, &Offer::host) > 0;
  const absl::Time failed = FromProto(job.attempts().rbegin()->end_time());
  if (!lacks_a_host || IsBefore(failed + kClaimsOutlastAHostFor, now)) Claim(offers);
  return {};
}

void Placer::Claim(const std::vector<Offer>& offers) {
  for (const Offer& offer : offers) {
    for (const std::string& id : offer.gpu_ids) claimed_.emplace(offer.host, id);
    if (!offer.gpu_ids.empty() && !HasRoom(*offer.host)) with_room_.erase(offer.host->name);
  }
}

std::vector<v1::JobHost> Placer::Take(const v1::JobRecord& job, const std::vector<Offer>& offers) {
  Claim(offers);
  if (const uint32_t port = job.spec().master_port(); port != 0) {
    unleased_ports_[{offers.front().host->info.address(), port}] = job.id();
  }
  std::vector<v1::JobHost> placed;
  for (const Offer& offer : offers) {
    ++unleased_jobs_[offer.host];
    v1::JobHost& host = placed.emplace_back();
    host.set_name(offer.host->name);
    host.mutable_gpu_ids()->Assign(offer.gpu_ids.begin(), offer.gpu_ids.end());
  }
  return placed;
}

bool Placer::IsBefore(absl::Time time, absl::Time now) {
  if (now < time) valid_until_ = std::min(valid_until_, time);
  return now < time;
}

void Placer::OnLeased() {
  unleased_jobs_.clear();
  unleased_ports_.clear();
}

std::string Placer::Explain(const v1::JobRecord& job, absl::Time now, Explanations& known) const {
  if (!job.attempts().empty()) return ExplainRestart(job, now);
  const auto [answer, added] = known.try_emplace(RequestKey(job));
  if (added) answer->second = ExplainFirstStart(job);
  return answer->second;
}

std::string Placer::ExplainFirstStart(const v1::JobRecord& job) const {
  const absl::StatusOr<std::vector<HostGroup>> groups = FindGroups(job.spec(), job.user(), hosts_);
  if (!groups.ok()) return DescribeMisfit(groups.status());
  const std::vector<Offer> offers = BestOffers(job, *groups, IsAvailable);
  return offers.empty() ? DescribeAbsent(groups->front()) : DescribeShortfall(offers, job.spec());
}

std::string Placer::ExplainRestart(const v1::JobRecord& job, absl::Time now) const {
  const v1::AttemptRecord& last = *job.attempts().rbegin();
  if (const absl::Time restart = FromProto(job.restart_time()); now < restart) {
    return "the end of its backoff of " + ShortDuration(restart - FromProto(last.end_time()));
  }
  const absl::Status fits = FindGroups(job.spec(), job.user(), hosts_).status();
  if (!fits.ok()) return DescribeMisfit(fits);
  const std::vector<Offer> offers = OffersAgain(job);
  std::vector<std::string> absent;
  for (size_t i = 0; i < offers.size(); ++i) {
    if (const Host* host = offers[i].host) {
      if (!IsAvailable(*host)) {
        absent.push_back(absl::StrCat(host->name, ", which ", host->WhyUnavailable()));
      }
      continue;
    }
    const std::string& name = last.assignments(static_cast<int>(i)).host().name();
    const std::string why = hosts_.contains(name) ? WhyNotAgain(job, i, hosts_.at(name)) : "";
    absent.push_back(absl::StrCat(job.spec().hosts().empty() ? "a host in place of " : "", name,
                                  why.empty() ? "" : ", which ", why));
  }
  return absent.empty() ? DescribeShortfall(offers, job.spec()) : ListSome(absent, 3);
}

std::vector<Placer::Offer> Placer::OffersAgain(const v1::JobRecord& job) const {
  const auto& assignments = job.attempts().rbegin()->assignments();
  absl::flat_hash_map<std::string, int> last_ranks;
  for (const v1::AssignmentRecord& assignment : assignments) {
    last_ranks[assignment.host().name()] = static_cast<int>(assignment.host().machine_rank());
  }
  const auto will_do = [&](const Host& host) {
    const auto used = last_ranks.find(host.name);
    return WhyNotAgain(job, used == last_ranks.end() ? 0 : used->second, host).empty();
  };
  const auto is_kept = [&](const Host* host) {
    return last_ranks.contains(host->name) && will_do(*host);
  };
  const std::vector<HostGroup> groups =
      FindGroups(job.spec(), job.user(), hosts_).value_or(std::vector<HostGroup>(1));
  const HostGroup& group = *std::ranges::max_element(
      groups, {}, [&](const HostGroup& hosts) { return std::ranges::count_if(hosts, is_kept); });
  // With no host to keep, any kind will do.
  if (std::ranges::none_of(group, is_kept)) {
    std::vector<Offer> fresh = BestOffers(job, groups, will_do);
    fresh.resize(assignments.size());
    return fresh;
  }

  const absl::flat_hash_set<std::string> blamed = BlamedHosts(job);
  const auto is_suspect = [&](const Host* host) {
    return host->drain_held_back || blamed.contains(host->name);
  };
  std::vector<const Host*> chosen(assignments.size());
  std::vector<Offer> spares;
  for (const Host* host : group) {
    if (is_kept(host)) chosen[last_ranks.at(host->name)] = host;
    if (last_ranks.contains(host->name) || !IsAvailable(*host) || !will_do(*host)) continue;
    spares.push_back(OfferOf(*host, DemandOf(job, 0, *host), 0));
  }
  std::ranges::stable_sort(spares, {}, [&](const Offer& offer) {
    return std::tuple(offer.missing_gpus, is_suspect(offer.host), offer.spare_gpus, offer.jobs);
  });
  // Empty places are filled first. A suspect is then replaced only by a host that is free now.
  auto spare = spares.begin();
  for (const Host*& host : chosen) {
    if (host == nullptr && spare != spares.end()) host = (spare++)->host;
  }
  std::vector<Offer> offers(assignments.size());
  for (int i = 0; i < assignments.size(); ++i) {
    const Host* host = chosen[i];
    if (host == nullptr) continue;
    if (is_suspect(host) && spare != spares.end() && spare->whole() && !is_suspect(spare->host)) {
      host = (spare++)->host;
    }
    const auto& last_gpus = assignments[i].host().gpu_ids();
    offers[i] = OfferOf(*host, DemandOf(job, i, *host), i == 0 ? job.spec().master_port() : 0,
                        {last_gpus.begin(), last_gpus.end()});
  }
  return offers;
}

Placer::Offer Placer::OfferOf(const Host& host, const Demand& demand, uint32_t port,
                              const std::vector<std::string>& preferred_gpus) const {
  Offer offer{.host = &host, .jobs = host.leases.size()};
  if (const auto more = unleased_jobs_.find(&host); more != unleased_jobs_.end()) {
    offer.jobs += more->second;
  }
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
  const bool full = room_is_known_ && !with_room_.contains(host.name);
  std::vector<std::string> others =
      demand.gpu_ids.empty() && !full ? host.GpuIds() : std::vector<std::string>();
  std::ranges::stable_partition(
      others, [&](const std::string& id) { return std::ranges::count(preferred_gpus, id) > 0; });
  for (const std::string& id : others) {
    if (!host.busy_gpus.contains(id)) consider(id);
  }
  offer.missing_gpus = wanted - offer.gpu_ids.size();
  if (port == 0) return offer;
  for (const PortLeases* ports : {&ports_, &unleased_ports_}) {
    const auto lease = ports->find({host.info.address(), port});
    if (lease != ports->end()) offer.port_holder = lease->second;
  }
  return offer;
}

std::vector<Placer::Offer> Placer::BestOffers(const v1::JobRecord& job, const HostGroup& group,
                                              HostFilter counts) const {
  const v1::JobSpec& spec = job.spec();
  const bool named = !spec.hosts().empty();
  std::vector<Offer> offers;
  offers.reserve(group.size());
  for (size_t i = 0; i < group.size(); ++i) {
    if (!counts(*group[i])) continue;
    offers.push_back(OfferOf(*group[i], DemandOf(job, named ? i : 0, *group[i]),
                             named && i > 0 ? 0 : spec.master_port()));
  }
  if (offers.size() < HostCount(spec)) return {};
  if (named) return offers;
  // The tightest fit leaves whole hosts for jobs that need them. CPU jobs spread out instead.
  std::ranges::nth_element(
      offers, offers.begin() + HostCount(spec) - 1, {}, [](const Offer& offer) {
        const Host& host = *offer.host;
        return std::tuple(!offer.whole(), host.unavailable_since.has_value(), offer.missing_gpus,
                          host.drain_held_back, offer.spare_gpus, offer.jobs,
                          absl::string_view(host.name));
      });
  offers.resize(HostCount(spec));
  // Only machine rank 0 binds the port.
  std::ranges::sort(offers, {}, [](const Offer& offer) {
    return std::tuple<bool, const std::string&>(offer.port_holder.has_value(), offer.host->name);
  });
  for (size_t i = 1; i < offers.size(); ++i) offers[i].port_holder.reset();
  return offers;
}

std::vector<Placer::Offer> Placer::BestOffers(const v1::JobRecord& job,
                                              const std::vector<HostGroup>& groups,
                                              HostFilter counts) const {
  const auto shortfall = [](const std::vector<Offer>& offers) {
    size_t out_of_service = 0;
    size_t missing = 0;
    for (const Offer& offer : offers) {
      if (offer.host->unavailable_since) ++out_of_service;
      missing += std::max<size_t>(offer.missing_gpus, offer.whole() ? 0 : 1);
    }
    return std::tuple(offers.empty(), out_of_service, missing);
  };
  std::vector<Offer> best;
  for (const HostGroup& group : groups) {
    std::vector<Offer> offers = BestOffers(job, group, counts);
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
