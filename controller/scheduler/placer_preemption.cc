// Chooses the preemptible jobs that must stop for another to start.

#include <algorithm>
#include <functional>

#include "common/job/queue_keys.h"
#include "controller/scheduler/placer.h"

namespace muster {
namespace {

constexpr int64_t kCostOfLeavingJob = 1;
// Each try looks at every host.
constexpr size_t kMostHostsForSparing = 20'000;

// It is being stopped, and will not ask for its GPUs back as a restart does.
bool IsLeaving(const v1::JobRecord& job) {
  const v1::AttemptRecord& attempt = *job.attempts().rbegin();
  return attempt.has_stop_time() && (attempt.cause().kind() == v1::Cause::PREEMPTED ||
                                     !job.cancelled_by().empty() || job.spec().restarts() == 0);
}

// The lowest priority goes first, and within one the job that was submitted last.
int64_t CostOfStopping(const v1::JobRecord& job) {
  return ((int64_t{job.spec().priority()} + kMaxPriority + 1) << 48) -
         static_cast<int64_t>(job.id());
}

}  // namespace

std::optional<Placer::Room> Placer::MakeRoom(const v1::JobRecord& job, bool may_preempt) {
  std::optional<std::set<uint64_t>> only;
  const auto cost_of = [&](uint64_t id) -> std::optional<int64_t> {
    const RunningJobs::Entry* entry = running_.Find(id);
    if (entry == nullptr) return std::nullopt;
    const v1::JobRecord& holder = *entry->job;
    if (IsLeaving(holder) || victims_.contains(id)) return kCostOfLeavingJob;
    const bool yields = may_preempt && holder.spec().preemptible() &&
                        holder.spec().priority() < job.spec().priority() &&
                        !holder.attempts().rbegin()->has_stop_time();
    if (!yields || (only && !only->contains(id))) return std::nullopt;
    return CostOfStopping(holder);
  };
  const auto victims_of = [&](const std::vector<Offer>& offers) {
    std::set<uint64_t> victims = HoldersOf(offers);
    std::erase_if(victims, [&](uint64_t id) { return cost_of(id) <= kCostOfLeavingJob; });
    return victims;
  };

  std::vector<Offer> offers = OffersWithout(job, cost_of);
  if (offers.empty()) return std::nullopt;
  // Hosts were chosen one by one, so the GPUs that some victims free elsewhere may be enough.
  std::set<uint64_t> victims = victims_of(offers);
  std::vector<uint64_t> dearest_first(victims.begin(), victims.end());
  std::ranges::sort(dearest_first, std::greater(), cost_of);
  dearest_first.resize(std::min(victims.size(), kMostHostsForSparing / hosts_.size()));
  for (const uint64_t id : dearest_first) {
    if (victims.size() == 1 || !victims.contains(id)) continue;
    only = victims;
    only->erase(id);
    if (std::vector<Offer> fewer = OffersWithout(job, cost_of); !fewer.empty()) {
      offers = std::move(fewer);
      victims = victims_of(offers);
    }
  }
  WaitFor(offers, Claim());
  ClaimPort(job, *offers.front().host);
  victims_.insert(victims.begin(), victims.end());
  Room room{.victims = std::move(victims)};
  for (const Offer& offer : offers) {
    for (const std::string& id : offer.gpu_ids) room.gpus.emplace_back(offer.host->name, id);
  }
  return room;
}

void Placer::Close(const Room& room) { closed_.insert(room.gpus.begin(), room.gpus.end()); }

void Placer::Open(const Room& room) {
  for (const auto& gpu : room.gpus) closed_.erase(gpu);
}

std::set<uint64_t> Placer::HoldersOf(const std::vector<Offer>& offers) {
  std::set<uint64_t> holders;
  for (const Offer& offer : offers) {
    if (offer.port_holder) holders.insert(*offer.port_holder);
    for (const std::string& id : offer.gpu_ids) {
      if (const Lease* holder = offer.host->HolderOf(id)) holders.insert(holder->owner());
    }
  }
  return holders;
}

std::vector<Placer::Offer> Placer::OffersWithout(
    const v1::JobRecord& job, absl::FunctionRef<std::optional<int64_t>(uint64_t)> cost) {
  const auto cost_of_gpu = [&](const Lease* holder, const Claim* claim) -> std::optional<int64_t> {
    if (claim != nullptr) return std::nullopt;
    if (holder == nullptr) return 0;
    if (holder->kind != Lease::Kind::kActive) return std::nullopt;
    // A spare is stopped only after its job has ended.
    return cost(running_.Find(holder->owner()) != nullptr ? holder->owner() : holder->job_id);
  };
  std::vector<Offer> offers = OffersUnder({.cost = cost_of_gpu}, job);
  for (const Offer& offer : offers) {
    if (offer.port_holder && !cost(*offer.port_holder)) return {};
  }
  return offers;
}

}  // namespace muster
