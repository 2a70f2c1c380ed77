#include "controller/scheduler/placer.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/capabilities.h"
#include "common/job/job_spec.h"
#include "common/job/services.h"
#include "controller/hosts/job_terms.h"

namespace muster {
namespace {

std::string DescribeUsers(const Host& host) {
  std::set<uint64_t> jobs;
  for (const auto& [id, lease] : host.leases) {
    if (!lease.gpu_ids.empty()) jobs.insert(lease.owner());
  }
  std::vector<std::string> users;
  if (!jobs.empty()) {
    users.push_back((jobs.size() == 1 ? "job " : "jobs ") + absl::StrJoin(jobs, ", "));
  }
  if (!host.busy_gpus.empty()) users.emplace_back("processes outside Muster");
  return absl::StrJoin(users, " and ");
}

// What a spare holds for the job `job_id` counts as free.
const Lease* HolderAgainst(uint64_t job_id, const Host& host, const std::string& gpu_id) {
  const Lease* holder = host.HolderOf(gpu_id);
  return holder != nullptr && job_id != 0 && holder->spare_for == job_id ? nullptr : holder;
}

// Their disks may have its checkpoints.
absl::flat_hash_set<absl::string_view> LastHostsOf(const v1::JobRecord& job) {
  absl::flat_hash_set<absl::string_view> names;
  if (job.attempts().empty()) return names;
  for (const v1::AssignmentRecord& assignment : job.attempts().rbegin()->assignments()) {
    names.insert(assignment.host().name());
  }
  return names;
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

std::string RequestKey(const v1::JobRecord& job) {
  const v1::JobSpec& spec = job.spec();
  std::string key = absl::StrCat(job.user(), " ", spec.host_count(), " ", spec.ranks_per_host(),
                                 " ", spec.slots(), " ", spec.launcher(), " ", spec.master_addr(),
                                 " ", spec.has_gpus() ? "gpus " : "", spec.master_port(), " ",
                                 spec.gpus().SerializeAsString());
  for (const v1::HostRequest& host : spec.hosts()) {
    absl::StrAppend(&key, " ", host.SerializeAsString());
  }
  for (const v1::Service& service : spec.services()) {
    absl::StrAppend(&key, "\n", service.beside(), " ", service.host_count(), " ",
                    service.has_gpus() ? absl::StrCat(service.gpus()) : "all", " ",
                    absl::StrJoin(service.hosts(), ","));
  }
  for (const auto& [label, value] : spec.labels()) absl::StrAppend(&key, "\n", label, "=", value);
  absl::StrAppend(&key, "\n\n", absl::StrJoin(spec.exclude(), " "), "\n", spec.priority(), " ",
                  absl::StrJoin(CapabilitiesNeeded(spec, Demand()), " "));
  // After a preemption, its past has a say too.
  if (!job.attempts().empty()) absl::StrAppend(&key, "\n", job.id());
  return key;
}

std::vector<v1::JobHost> Placer::Place(const v1::JobRecord& job, absl::Time now) {
  if (job.spec().has_spare()) return PlaceSpare(job);
  return IsRestart(job) ? PlaceAgain(job, now) : PlaceFirst(job, now);
}

std::vector<v1::JobHost> Placer::PlaceFirst(const v1::JobRecord& job, absl::Time now) {
  if (!MayClaim(job, now)) return {};
  const std::vector<Offer> offers =
      FirstOffers(job, [&](const Host& host) { return IsWorthWaitingFor(host, job, now); });
  if (offers.empty() || !std::ranges::all_of(offers, &Offer::whole)) {
    WaitFor(offers, Claim());
    return {};
  }
  std::vector<v1::JobHost> placed = Take(job, offers, now + LongestHold(job));
  ClaimSpares(job, offers.front());
  return placed;
}

// A job that came after the host had gone has no place to keep.
bool Placer::IsWorthWaitingFor(const Host& host, const v1::JobRecord& job, absl::Time now) {
  const std::optional<absl::Time>& since = host.unavailable_since;
  return !since ||
         (FromProto(job.submit_time()) < *since && IsBefore(*since + kClaimsOutlastAHostFor, now));
}

std::vector<HostGroup> Placer::GroupsToSearch(const v1::JobRecord& job) const {
  const v1::JobSpec& spec = job.spec();
  const bool needs_free_gpus = outlook_ != nullptr && !outlook_->waits && spec.hosts().empty() &&
                               !ServicesTakeRoom(spec) &&
                               DemandOn(spec, 0, hosts_with_gpus_ > 0 ? 1 : 0).gpus > 0;
  if (!needs_free_gpus) {
    return FindGroups(spec, job.user(), hosts_).value_or(std::vector<HostGroup>());
  }
  // On a busy cluster these are few.
  HostGroup among;
  for (const auto* some : {&with_room_, &with_loans_}) {
    for (const auto& [name, host] : *some) among.push_back(host);
  }
  std::ranges::sort(among, {}, &Host::name);
  return FindGroupsAmong(spec, job.user(), hosts_, among);
}

std::vector<Placer::Offer> Placer::FirstOffers(const v1::JobRecord& job, HostFilter counts) const {
  // After a preemption it needs as many GPUs as it had, whatever "all" now means.
  const bool needs_its_size = !job.attempts().empty() && job.spec().hosts().empty();
  return BestOffers(job, GroupsToSearch(job), [&](const Host& host) {
    return counts(host) && (!needs_its_size || std::cmp_less_equal(DemandOf(job, 0, host).gpus,
                                                                   host.info.devices_size()));
  });
}

bool Placer::HasRoom(const Host& host) const {
  return std::ranges::any_of(host.info.devices(), [&](const v1::Device& gpu) {
    return host.HolderOf(gpu.id()) == nullptr && !claimed_.contains(std::pair(&host, gpu.id()));
  });
}

void Placer::FindRoom() {
  if (std::exchange(room_is_known_, true)) return;
  for (const auto& [name, host] : hosts_) {
    hosts_with_gpus_ += host.info.devices().empty() ? 0 : 1;
    if (HasRoom(host)) with_room_[name] = &host;
  }
}

bool Placer::IsFull() {
  FindRoom();
  return hosts_with_gpus_ > 0 && with_room_.empty() && with_loans_.empty();
}

bool Placer::MayClaim(const v1::JobRecord& job, absl::Time now) {
  FindRoom();
  const v1::JobSpec& spec = job.spec();
  // The shortcuts below know only of the job's own hosts.
  if (ServicesTakeRoom(spec)) return true;
  if (spec.hosts().empty()) {
    return DemandOn(spec, 0, hosts_with_gpus_ > 0 ? 1 : 0).gpus == 0 ||
           std::ranges::any_of(with_room_, [&](const auto& entry) {
             return IsWorthWaitingFor(*entry.second, job, now) &&
                    MaySuit(*entry.second, spec, job.user());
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

void Placer::ClaimAs(const Claim& claim, const std::vector<Offer>& offers) {
  for (const Offer& offer : offers) {
    if (offer.gpu_ids.empty()) continue;
    for (const std::string& id : offer.gpu_ids) {
      Claim& all = claimed_.try_emplace({offer.host, id}, claim).first->second;
      all = {.lent_until = std::min(all.lent_until, claim.lent_until),
             .free_at = std::max(all.free_at, claim.free_at)};
    }
    const Host& host = *offer.host;
    if (HasRoom(host)) continue;
    with_room_.erase(host.name);
    if (SparedUntil(host, 1) == absl::InfinitePast()) {
      with_loans_.erase(host.name);
    } else {
      with_loans_[host.name] = &host;
    }
  }
}

void Placer::WaitFor(const std::vector<Offer>& offers, const Claim& claim) {
  for (const Offer& offer : offers) waiting_claims_ += offer.gpu_ids.size();
  ClaimAs(claim, offers);
}

void Placer::ClaimPort(const v1::JobRecord& job, const Host& master) {
  if (const uint32_t port = job.spec().master_port(); port != 0) {
    unleased_ports_[{master.info.address(), port}] = job.id();
  }
}

std::vector<v1::JobHost> Placer::Take(const v1::JobRecord& job, const std::vector<Offer>& offers,
                                      absl::Time gone_by) {
  ClaimAs({.free_at = gone_by}, offers);
  ClaimPort(job, *offers.front().host);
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
  if (IsRestart(job)) return ExplainRestart(job, now);
  const auto [answer, added] = known.try_emplace(RequestKey(job));
  if (added) answer->second = ExplainFirstStart(job);
  return answer->second;
}

std::string Placer::ExplainFirstStart(const v1::JobRecord& job) const {
  const absl::StatusOr<std::vector<HostGroup>> groups = FindGroups(job.spec(), job.user(), hosts_);
  if (!groups.ok()) return DescribeMisfit(groups.status());
  const std::vector<Offer> offers =
      BestOffers(job, *groups, [](const Host& host) { return host.IsAvailable(); });
  return offers.empty() ? DescribeAbsent(groups->front()) : DescribeShortfall(offers, job.spec());
}

Placer::Offer Placer::OfferOf(const Host& host, const Demand& demand, uint32_t port,
                              const std::vector<std::string>& preferred_gpus,
                              uint64_t job_id) const {
  Offer offer{.host = &host, .jobs = host.leases.size()};
  if (const auto more = unleased_jobs_.find(&host); more != unleased_jobs_.end()) {
    offer.jobs += more->second;
  }
  if (outlook_ == nullptr) {
    PickFreeGpus(demand, preferred_gpus, job_id, offer);
  } else {
    PickCheapestGpus(demand, job_id, offer);
  }
  offer.missing_gpus = demand.gpus - offer.gpu_ids.size();
  offer.is_hopeless =
      offer.missing_gpus > 0 && demand.gpu_ids.empty() &&
      std::cmp_greater(demand.gpus + host.busy_gpus.size(), host.info.devices_size());
  if (port == 0) return offer;
  for (const PortLeases* ports : {&ports_, &unleased_ports_}) {
    const auto lease = ports->find({host.info.address(), port});
    if (lease != ports->end()) offer.port_holder = lease->second;
  }
  return offer;
}

void Placer::PickFreeGpus(const Demand& demand, const std::vector<std::string>& preferred_gpus,
                          uint64_t job_id, Offer& offer) const {
  const Host& host = *offer.host;
  const auto consider = [&](const std::string& id) {
    if (HolderAgainst(job_id, host, id) != nullptr || ClaimOn(host, id) != nullptr) return;
    if (offer.gpu_ids.size() < demand.gpus) {
      offer.gpu_ids.push_back(id);
    } else if (demand.gpus > 0) {
      ++offer.spare_gpus;
    }
  };
  // One that another process is using goes only to a job that names it.
  for (const std::string& id : demand.gpu_ids) consider(id);
  const bool full = job_id == 0 && room_is_known_ && !with_room_.contains(host.name);
  std::vector<std::string> others =
      demand.gpu_ids.empty() && !full ? host.GpuIds() : std::vector<std::string>();
  std::ranges::stable_partition(
      others, [&](const std::string& id) { return std::ranges::count(preferred_gpus, id) > 0; });
  for (const std::string& id : others) {
    if (!host.busy_gpus.contains(id)) consider(id);
  }
}

void Placer::PickCheapestGpus(const Demand& demand, uint64_t job_id, Offer& offer) const {
  const Host& host = *offer.host;
  const bool full = !outlook_->waits && !HasGpusToOffer(host.name);
  if (demand.gpus == 0 || full) return;
  struct Choice {
    int64_t cost;
    size_t order;
    const std::string* id;
    bool held;
  };
  absl::InlinedVector<Choice, 16> choices;
  const auto consider = [&](const std::string& id) {
    if (!closed_.empty() && closed_.contains({host.name, id})) return;
    const Lease* holder = HolderAgainst(job_id, host, id);
    if (const std::optional<int64_t> cost = outlook_->cost(holder, ClaimOn(host, id))) {
      choices.push_back(
          {.cost = *cost, .order = choices.size(), .id = &id, .held = holder != nullptr});
    }
  };
  for (const std::string& id : demand.gpu_ids) consider(id);
  for (const v1::Device& gpu : host.info.devices()) {
    if (demand.gpu_ids.empty() && !host.busy_gpus.contains(gpu.id())) consider(gpu.id());
  }
  if (choices.size() < demand.gpus) return;
  offer.spare_gpus = choices.size() - demand.gpus;
  if (offer.spare_gpus > 0) {
    std::ranges::sort(choices, {},
                      [](const Choice& one) { return std::pair(one.cost, one.order); });
    choices.resize(demand.gpus);
    std::ranges::sort(choices, {}, &Choice::order);
  }
  offer.gpu_ids.reserve(demand.gpus);
  for (const Choice& choice : choices) {
    offer.gpu_ids.push_back(*choice.id);
    offer.cost = std::max(offer.cost, choice.cost);
    offer.held_gpus += choice.held ? 1 : 0;
  }
}

const Placer::Claim* Placer::ClaimOn(const Host& host, const std::string& gpu_id) const {
  if (claimed_.empty()) return nullptr;
  const auto claim = claimed_.find(std::pair(&host, gpu_id));
  return claim == claimed_.end() ? nullptr : &claim->second;
}

std::vector<Placer::Offer> Placer::OffersUnder(const Outlook& outlook, const v1::JobRecord& job) {
  outlook_ = &outlook;
  std::vector<Offer> offers =
      IsRestart(job) ? OffersAgain(job)
                     : FirstOffers(job, [](const Host& host) { return host.IsAvailable(); });
  outlook_ = nullptr;
  if (!std::ranges::all_of(offers, &Offer::has_gpus)) offers.clear();
  return offers;
}

std::vector<Placer::Offer> Placer::BestOffers(const v1::JobRecord& job, const HostGroup& group,
                                              HostFilter counts) const {
  const v1::JobSpec& spec = job.spec();
  const auto offer_at = [&](size_t place, const Host& host) {
    return OfferOf(host, DemandOf(job, place, host), place == 0 ? spec.master_port() : 0);
  };
  std::vector<Offer> best(PlaceCount(spec));
  if (!spec.hosts().empty()) {
    if (group.size() < best.size()) return {};
    for (size_t place = 0; place < best.size(); ++place) {
      if (!counts(*group[place])) return {};
      best[place] = offer_at(place, *group[place]);
    }
    return best;
  }
  absl::flat_hash_set<const Host*> taken;
  for (const PlaceRun& run : RunsOfPlaces(spec)) {
    std::vector<Offer> offers;
    offers.reserve(group.size());
    for (const Host* host : group) {
      if (counts(*host) && !taken.contains(host)) offers.push_back(offer_at(run.first, *host));
    }
    if (offers.size() < run.count) return {};
    KeepBest(job, run.count, offers);
    for (uint32_t i = 0; i < run.count; ++i) {
      if (run.count < best.size()) taken.insert(offers[i].host);
      best[run.first + i] = std::move(offers[i]);
    }
  }
  return best;
}

void Placer::KeepBest(const v1::JobRecord& job, uint32_t count, std::vector<Offer>& offers) const {
  // The tightest fit leaves whole hosts for jobs that need them. CPU jobs spread out instead.
  const auto last_hosts = LastHostsOf(job);
  const bool minds_port = outlook_ == nullptr || !outlook_->waits;
  const auto rank_of = [&](size_t index) {
    const Offer& offer = offers[index];
    const Host& host = *offer.host;
    return std::tuple(
        !(minds_port ? offer.whole() : offer.has_gpus()), host.unavailable_since.has_value(),
        offer.is_hopeless, offer.missing_gpus, minds_port ? 0 : offer.cost, offer.held_gpus,
        !minds_port && offer.port_holder, host.drain_held_back, !last_hosts.contains(host.name),
        offer.cost, offer.spare_gpus, offer.jobs, index);
  };
  std::vector<decltype(rank_of(0))> ranks;
  ranks.reserve(offers.size());
  for (size_t i = 0; i < offers.size(); ++i) ranks.push_back(rank_of(i));
  std::ranges::nth_element(ranks, ranks.begin() + count - 1);
  std::vector<Offer> best;
  for (const auto& rank : ranks | std::views::take(count)) {
    best.push_back(std::move(offers[std::get<std::tuple_size_v<decltype(rank_of(0))> - 1>(rank)]));
  }
  offers = std::move(best);
  // Only machine rank 0 binds the port.
  std::ranges::sort(offers, {}, [](const Offer& offer) {
    return std::tuple<bool, const std::string&>(offer.port_holder.has_value(), offer.host->name);
  });
  for (size_t i = 1; i < offers.size(); ++i) offers[i].port_holder.reset();
}

std::vector<Placer::Offer> Placer::BestOffers(const v1::JobRecord& job,
                                              const std::vector<HostGroup>& groups,
                                              HostFilter counts) const {
  const auto shortfall = [](const std::vector<Offer>& offers) {
    size_t out_of_service = 0;
    size_t hopeless = 0;
    size_t missing = 0;
    int64_t cost = 0;
    for (const Offer& offer : offers) {
      if (offer.host->unavailable_since) ++out_of_service;
      if (offer.is_hopeless) ++hopeless;
      missing += std::max<size_t>(offer.missing_gpus, offer.whole() ? 0 : 1);
      cost = std::max(cost, offer.cost);
    }
    return std::tuple(offers.empty(), out_of_service, hopeless, missing, cost);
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
