// Places a job again after a failure, and finds the spares that it may need for that.

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/capabilities.h"
#include "common/job/services.h"
#include "controller/hosts/job_terms.h"
#include "controller/scheduler/placer.h"

namespace muster {
namespace {

// Why a restart cannot use the host for some time, as the end of a sentence. Empty if it can.
std::string WhyNotAgain(const v1::JobRecord& job, size_t place, const Host& host) {
  if (host.IsOutOfService()) return host.WhyUnavailable();
  // It is not drained only because of the cap, and the next attempt would fail there too.
  if (host.defects.contains(v1::Defect::HEALTH_CHECK_FAILED)) return "fails its health check";
  const uint32_t needed = DemandOf(job, place, host).gpus;
  if (std::cmp_greater_equal(host.info.devices_size(), needed)) return "";
  return absl::StrCat("has ", Count(host.info.devices_size(), "GPU"), ", where the job had ",
                      needed);
}

absl::StatusOr<std::vector<HostGroup>> GroupsForRestart(const v1::JobRecord& job,
                                                        const Hosts& hosts) {
  if (job.spec().min_hosts() == 0) return FindGroups(job.spec(), job.user(), hosts);
  if (!job.spec().hosts().empty()) {
    HostGroup left = NamedThatSuit(job.spec(), job.user(), hosts);
    if (left.size() < job.spec().min_hosts()) return FindGroups(job.spec(), job.user(), hosts);
    return std::vector<HostGroup>{std::move(left)};
  }
  v1::JobSpec least = job.spec();
  least.set_host_count(least.min_hosts());
  return FindGroups(least, job.user(), hosts);
}

bool HasLeaseOf(const Host& host, uint64_t job_id) {
  return std::ranges::any_of(host.leases, [&](const auto& entry) {
    return entry.second.kind == Lease::Kind::kActive && entry.second.owner() == job_id;
  });
}

// Why a job with min_hosts might go without a host, from the weakest reason. A place is out of
// reach if it has no host, or a new one that is not free.
enum class Drawback { kNone, kHeldByOthers, kAtFault, kOutOfReach };

}  // namespace

// What a restart needs to know of the job's past.
class Placer::History {
 public:
  explicit History(const v1::JobRecord& job) : job_(job), blamed_(BlamedHosts(job)) {
    for (const v1::AssignmentRecord& assignment : job.attempts().rbegin()->assignments()) {
      last_[assignment.host().name()] = &assignment.host();
      places_[assignment.host().name()] = assignment.host().machine_rank();
    }
    for (int i = 0; i < job.spec().hosts_size(); ++i) places_[job.spec().hosts(i).name()] = i;
  }

  // The machine rank that the host is to keep, if it has one.
  std::optional<size_t> PlaceOf(const Host& host) const {
    const auto place = places_.find(host.name);
    return place == places_.end() ? std::nullopt : std::optional(place->second);
  }
  bool WillDo(const Host& host) const {
    return WhyNotAgain(job_, PlaceOf(host).value_or(0), host).empty();
  }
  bool IsKept(const Host& host) const { return PlaceOf(host) && WillDo(host); }
  bool IsSuspect(const Host& host) const {
    return host.drain_held_back || blamed_.contains(host.name);
  }

  // Whether other jobs, or processes outside Muster, leave it too few GPUs on a host that it had.
  bool IsTaken(const Host& host) const {
    if (!last_.contains(host.name)) return false;
    const Demand demand = DemandOf(job_, PlaceOf(host).value_or(0), host);
    const auto is_left = [&](const std::string& id) {
      const Lease* holder = host.HolderOf(id);
      if (holder != nullptr) return holder->owner() == job_.id();
      return !demand.gpu_ids.empty() || !host.busy_gpus.contains(id);
    };
    const std::vector<std::string> ids = demand.gpu_ids.empty() ? host.GpuIds() : demand.gpu_ids;
    return std::cmp_less(std::ranges::count_if(ids, is_left), demand.gpus);
  }
  bool IsWorthLeaving(const Host& host) const { return IsSuspect(host) || IsTaken(host); }

  // Whether the group is of the kind that the job had, and has enough hosts that will do.
  bool HasEnoughOfItsKind(const HostGroup& group, const Hosts& all) const {
    const auto first = all.find(job_.attempts().rbegin()->assignments(0).host().name());
    if (group.empty() || first == all.end() || first->second.kind != group.front()->kind) {
      return false;
    }
    const size_t least =
        job_.spec().min_hosts() > 0 ? job_.spec().min_hosts() : PlaceCount(job_.spec());
    return CountThatWillDo(group) >= least;
  }
  size_t CountThatWillDo(const HostGroup& group) const {
    return std::ranges::count_if(group, [&](const Host* host) { return WillDo(*host); });
  }

  std::vector<std::string> LastGpusOf(const Host& host) const {
    const auto last = last_.find(host.name);
    if (last == last_.end()) return {};
    return {last->second->gpu_ids().begin(), last->second->gpu_ids().end()};
  }

  Drawback DrawbackOf(const Offer& offer) const {
    if (offer.host == nullptr) return Drawback::kOutOfReach;
    const Host& host = *offer.host;
    if (!last_.contains(host.name)) {
      if (!offer.whole() || offer.held_gpus > 0) return Drawback::kOutOfReach;
      return IsSuspect(host) ? Drawback::kAtFault : Drawback::kNone;
    }
    const v1::Cause& cause = job_.attempts().rbegin()->cause();
    if (cause.restart() == v1::Cause::HELPS_ELSEWHERE && cause.host() == host.name) {
      return Drawback::kAtFault;
    }
    // What its own last attempt still holds will come back.
    const auto is_own = [&](const auto& lease) { return lease.second.job_id == job_.id(); };
    const bool is_held =
        offer.missing_gpus > 0 && host.IsAvailable() && std::ranges::none_of(host.leases, is_own);
    return is_held ? Drawback::kHeldByOthers : Drawback::kNone;
  }

 private:
  const v1::JobRecord& job_;
  const std::set<std::string> blamed_;
  absl::flat_hash_map<absl::string_view, const v1::JobHost*> last_;
  absl::flat_hash_map<absl::string_view, size_t> places_;
};

std::vector<v1::JobHost> Placer::PlaceAgain(const v1::JobRecord& job, absl::Time now) {
  const std::vector<Offer> offers = OffersAgain(job);
  const bool backing_off = IsBefore(FromProto(job.restart_time()), now);
  if (!backing_off && std::ranges::all_of(offers, &Offer::whole)) {
    return Take(job, offers, TimeoutOf(job) + FromProto(job.spec().stop_grace()));
  }
  const bool lacks_a_host = std::ranges::count(offers, nullptr, &Offer::host) > 0;
  const absl::Time failed = FromProto(job.attempts().rbegin()->end_time());
  if (!lacks_a_host || IsBefore(failed + kClaimsOutlastAHostFor, now)) WaitFor(offers, Claim());
  return {};
}

bool Placer::CanRestart(const v1::JobRecord& job) const {
  return std::ranges::all_of(OffersAgain(job), &Offer::whole);
}

std::string Placer::ExplainRestart(const v1::JobRecord& job, absl::Time now) const {
  const v1::AttemptRecord& last = *job.attempts().rbegin();
  if (const absl::Time restart = FromProto(job.restart_time()); now < restart) {
    return "the end of its backoff of " + ShortDuration(restart - FromProto(last.end_time()));
  }
  const absl::Status fits = GroupsForRestart(job, hosts_).status();
  if (!fits.ok()) return DescribeMisfit(fits);
  const std::vector<Offer> offers = OffersAgain(job);
  std::vector<std::string> absent;
  for (size_t i = 0; i < offers.size(); ++i) {
    if (const Host* host = offers[i].host) {
      if (!host->IsAvailable()) {
        absent.push_back(absl::StrCat(host->name, ", which ", host->WhyUnavailable()));
      }
      continue;
    }
    const auto place = static_cast<int>(i);
    if (job.spec().hosts().empty() && place >= last.assignments_size()) continue;
    const std::string& name = job.spec().hosts().empty() ? last.assignments(place).host().name()
                                                         : HostNamedAt(job.spec(), i);
    const std::string why = hosts_.contains(name) ? WhyNotAgain(job, i, hosts_.at(name)) : "";
    absent.push_back(absl::StrCat(job.spec().hosts().empty() ? "a host in place of " : "", name,
                                  why.empty() ? "" : ", which ", why));
  }
  return absent.empty() ? DescribeShortfall(offers, job.spec()) : ListSome(absent, 3);
}

std::vector<Placer::Offer> Placer::OffersAgain(const v1::JobRecord& job) const {
  const v1::JobSpec& spec = job.spec();
  const History history(job);
  const auto is_kept = [&](const Host* host) { return history.IsKept(*host); };
  const auto has_spare = [&](const Host* host) { return HasLeaseOf(*host, job.id()); };
  const std::vector<HostGroup> groups =
      GroupsForRestart(job, hosts_).value_or(std::vector<HostGroup>(1));
  const HostGroup& group = *std::ranges::max_element(groups, {}, [&](const HostGroup& hosts) {
    return std::tuple(std::ranges::count_if(hosts, is_kept),
                      std::ranges::count_if(hosts, has_spare),
                      history.HasEnoughOfItsKind(hosts, hosts_), history.CountThatWillDo(hosts));
  });
  // With no host to keep, any kind will do, unless its own is free.
  if (std::ranges::none_of(group, is_kept) && spec.spares() == 0 && spec.min_hosts() == 0) {
    const auto counts = [&](const Host& host) { return history.WillDo(host); };
    std::vector<Offer> fresh = BestOffers(job, group, counts);
    const auto is_free = [](const Offer& offer) {
      return offer.whole() && offer.cost == 0 && offer.held_gpus == 0;
    };
    if (fresh.empty() || !history.HasEnoughOfItsKind(group, hosts_) ||
        !std::ranges::all_of(fresh, is_free)) {
      fresh = BestOffers(job, groups, counts);
    }
    fresh.resize(PlaceCount(spec));
    return fresh;
  }

  const std::vector<const Host*> chosen = ChooseAgain(job, history, group);
  const auto offer_at = [&](size_t place, uint32_t port) {
    const Host* host = chosen[place];
    if (host == nullptr) return Offer();
    return OfferOf(*host, DemandOf(job, place, *host), port, history.LastGpusOf(*host), job.id());
  };
  std::vector<Offer> offers;
  offers.reserve(chosen.size());
  for (size_t place = 0; place < chosen.size(); ++place) {
    offers.push_back(offer_at(place, place == 0 ? spec.master_port() : 0));
  }
  if (spec.min_hosts() == 0) return offers;
  // It puts up with a drawback only if it would otherwise have too few hosts.
  for (const Drawback worst : {Drawback::kNone, Drawback::kHeldByOthers, Drawback::kAtFault}) {
    std::vector<Offer> fewer;
    for (size_t place = 0; place < chosen.size(); ++place) {
      if (history.DrawbackOf(offers[place]) > worst) continue;
      fewer.push_back(offer_at(place, fewer.empty() ? spec.master_port() : 0));
    }
    if (fewer.size() >= spec.min_hosts()) return fewer;
  }
  return offers;
}

std::vector<const Host*> Placer::ChooseAgain(const v1::JobRecord& job, const History& history,
                                             const HostGroup& group) const {
  std::vector<const Host*> chosen(PlaceCount(job.spec()));
  std::vector<Offer> others;
  for (const Host* host : group) {
    if (!history.WillDo(*host)) continue;
    if (const std::optional<size_t> place = history.PlaceOf(*host)) {
      chosen[*place] = host;
    } else if (host->IsAvailable()) {
      others.push_back(OfferOf(*host, DemandOf(job, 0, *host), 0, {}, job.id()));
    }
  }
  std::ranges::stable_sort(others, {}, [&](const Offer& offer) {
    return std::tuple(offer.is_hopeless, offer.missing_gpus, offer.cost,
                      history.IsSuspect(*offer.host), !HasLeaseOf(*offer.host, job.id()),
                      offer.spare_gpus, offer.jobs);
  });
  // Empty places are filled first. A suspect or taken host is then replaced only by one that is
  // free now.
  auto other = others.begin();
  // Makes the first of the rest that passes the next one, and returns whether there is any.
  const auto bring_forward = [&](HostFilter passes) {
    const auto found =
        std::find_if(other, others.end(), [&](const Offer& offer) { return passes(*offer.host); });
    if (found == others.end()) return false;
    std::rotate(other, found, found + 1);
    return true;
  };
  // The order above knows nothing of the master's port, or of what a service's host needs.
  const auto offer_at = [&](size_t place, const Host& host) {
    const uint32_t port = place == 0 ? job.spec().master_port() : 0;
    return OfferOf(host, DemandOf(job, place, host), port, {}, job.id());
  };
  for (size_t place = 0; place < chosen.size() && other != others.end(); ++place) {
    if (chosen[place] != nullptr) continue;
    const bool asks_more =
        (place == 0 && job.spec().master_port() != 0) ||
        DemandOf(job, place, *other->host).gpus != DemandOf(job, 0, *other->host).gpus;
    if (asks_more) bring_forward([&](const Host& host) { return offer_at(place, host).whole(); });
    chosen[place] = (other++)->host;
  }
  for (size_t place = 0; place < chosen.size(); ++place) {
    if (chosen[place] == nullptr || !history.IsWorthLeaving(*chosen[place])) continue;
    const auto is_better = [&](const Host& host) {
      const Offer offer = offer_at(place, host);
      return offer.whole() && offer.held_gpus == 0 && !history.IsSuspect(host);
    };
    if (bring_forward(is_better)) chosen[place] = (other++)->host;
  }
  return chosen;
}

std::vector<v1::JobHost> Placer::PlaceSpare(const v1::JobRecord& spare) {
  const uint64_t job_id = spare.spec().spare().job_id();
  // Between two attempts, the job's own hosts would look free.
  const bool job_is_placed = std::ranges::any_of(hosts_, [&](const auto& entry) {
    return std::ranges::any_of(entry.second.leases,
                               [&](const auto& lease) { return lease.second.job_id == job_id; });
  });
  const std::optional<Offer> offer =
      job_is_placed ? SpareOffer(spare, spare.spec().spare()) : std::nullopt;
  return offer ? Take(spare, {*offer}) : std::vector<v1::JobHost>();
}

void Placer::ClaimSpares(const v1::JobRecord& job, const Offer& like) {
  v1::Spare spare;
  spare.set_job_id(job.id());
  spare.set_kind(like.host->kind);
  spare.set_gpus(like.gpu_ids.size());
  for (uint32_t i = 0; i < job.spec().spares(); ++i) {
    if (const std::optional<Offer> offer = SpareOffer(job, spare)) ClaimAs(Claim(), {*offer});
  }
}

std::optional<Placer::Offer> Placer::SpareOffer(const v1::JobRecord& job,
                                                const v1::Spare& spare) const {
  std::optional<Offer> best;
  for (const auto& [name, host] : hosts_) {
    const Demand demand = DemandOn(job.spec(), 0, spare.gpus());
    const auto has = [&](absl::string_view capability) {
      return HasCapability(host.info, capability);
    };
    if ((spare.gpus() > 0 && host.kind != spare.kind()) || host.drain_held_back ||
        unleased_jobs_.contains(&host) || HasLeaseOf(host, spare.job_id()) ||
        !MaySuit(host, job.spec(), job.user()) ||
        !std::ranges::all_of(CapabilitiesNeeded(job.spec(), demand), has)) {
      continue;
    }
    Offer offer = OfferOf(host, demand, 0);
    if (offer.whole() && (!best || std::tie(offer.spare_gpus, offer.jobs) <
                                       std::tie(best->spare_gpus, best->jobs))) {
      best = std::move(offer);
    }
  }
  return best;
}

}  // namespace muster
