#include "controller/scheduler/scheduler.h"

#include <algorithm>

#include "common/job/services.h"
#include "controller/hosts/job_terms.h"

namespace muster {
namespace {

// These bound a round's time on a large cluster. The first job always gets its search.
constexpr int64_t kHostsForBookings = 2'000;
constexpr int64_t kHostsForFruitlessPreemption = 2'000;
// What any search costs, counted in hosts.
constexpr int64_t kLeastSearch = 8;

// A `notify` command or a copy runs on the first of its hosts that is connected, even a drained
// one. If all are lost, a `notify` command runs on any host that would have the user.
std::vector<v1::JobHost> PlaceNotice(const v1::JobRecord& notice, const Hosts& hosts) {
  const auto place_on = [](const std::string& name) {
    std::vector<v1::JobHost> placed(1);
    placed[0].set_name(name);
    return placed;
  };
  const auto will_do = [&](const Host& host) {
    return host.connected && host.trouble.empty() && host.WhyNotFor(notice.user()).empty();
  };
  bool one_may_return = false;
  for (const std::string& name : notice.spec().notice().hosts()) {
    const auto host = hosts.find(name);
    if (host == hosts.end()) continue;
    if (will_do(host->second)) return place_on(name);
    one_may_return = one_may_return || (!host->second.connected && !host->second.lost);
  }
  for (const auto& [name, host] : hosts) {
    if (!one_may_return && will_do(host) && !notice.spec().notice().serves_copy()) {
      return place_on(name);
    }
  }
  return {};
}

Placer::Room LastGpusOfRestarts(const std::map<uint64_t, const v1::JobRecord*>& jobs) {
  Placer::Room room;
  for (const auto& [id, job] : jobs) {
    if (!IsRestart(*job)) continue;
    for (const v1::AssignmentRecord& last : job->attempts().rbegin()->assignments()) {
      for (const std::string& gpu : AllGpus(last.host())) {
        room.gpus.emplace_back(last.host().name(), gpu);
      }
    }
  }
  return room;
}

}  // namespace

void Scheduler::Add(const v1::JobRecord& job) {
  prospects_.clear();
  if (IsRestart(job) || job.spec().has_notice() || job.spec().has_spare()) {
    urgent_[job.id()] = &job;
    Reconsider();
  } else {
    queue_.Add(job);
    added_since_round_.push_back(&job);
  }
}

void Scheduler::Remove(const v1::JobRecord& job, absl::Time now) {
  urgent_.erase(job.id());
  DropPromise(job);
  queue_.Remove(job, now);
  Reconsider();
}

void Scheduler::OnPlaced(const v1::JobRecord& job, absl::Time now) {
  shares_.Hold(job.user(), running_.Add(job), now);
  prospects_.clear();
}

void Scheduler::OnAttemptEnded(const v1::JobRecord& job, absl::Time now) {
  shares_.Hold(job.user(), -running_.Remove(job), now);
  Reconsider();
}

void Scheduler::Reconsider() {
  round_.reset();
  added_since_round_.clear();
  prospects_.clear();
}

Scheduler::Decisions Scheduler::Schedule(absl::Time now) {
  Decisions decisions;
  if (MayGoOnWithRound(now)) {
    if (!added_since_round_.empty()) round_->is_plain = IsPlain();
    for (const v1::JobRecord* job : added_since_round_) Offer(*queue_.Find(*job), now, decisions);
  } else {
    RunRound(now, decisions);
  }
  added_since_round_.clear();
  round_->placer.OnLeased();
  bool may_be_preempted = false;
  for (const v1::JobRecord* job : std::exchange(round_->placed, {})) {
    may_be_preempted |= urgent_.erase(job->id()) > 0 && job->spec().preemptible();
    DropPromise(*job);
    queue_.Remove(*job, now);
  }
  // It went before the queue, in which a job may now have the right to its GPUs.
  if (may_be_preempted) Reconsider();
  return decisions;
}

bool Scheduler::IsPlain() const {
  const std::string* user = queue_.OnlyPlainUser();
  return user != nullptr && running_.AreAllOf(*user);
}

bool Scheduler::MayGoOnWithRound(absl::Time now) const {
  if (round_ == nullptr || now >= round_->placer.valid_until()) return false;
  if (added_since_round_.empty()) return true;
  if (max_gpus_per_user_ != 0) return false;
  // The round's claims still cover the GPUs of the jobs that it has placed.
  const auto may_preempt = [&](const v1::JobRecord* job) {
    return running_.AnyYieldsTo(job->spec().priority());
  };
  if (std::ranges::any_of(added_since_round_, may_preempt)) return false;
  if (round_->is_plain && IsPlain()) return true;
  // With no claims, its place among the waiting jobs makes no difference.
  return round_->placer.claims() == 0 && added_since_round_.size() == 1 &&
         !added_since_round_.front()->spec().has_point();
}

void Scheduler::RunRound(absl::Time now, Decisions& decisions) {
  prospects_.clear();
  ++round_number_;
  round_ = std::make_unique<Round>(Round{.placer = Placer(hosts_, ports_, running_),
                                         .quota = NewQuota(),
                                         .is_plain = IsPlain(),
                                         .any_has_timeout = running_.any_has_timeout(),
                                         .booking_allowance = kHostsForBookings,
                                         .preemption_allowance = kHostsForFruitlessPreemption});
  KeepPromises(now, decisions);
  // Only now, since a job whose promise has been dropped is counted in its turn.
  CountPromised(round_->quota);
  PlaceUrgentJobs(now, decisions);
  queue_.Walk(shares_, now, [&](const Queue::Waiting& waiting) {
    const v1::JobRecord& job = *waiting.job;
    if (queue_.all_need_gpus() && round_->placer.IsFull() &&
        (round_->preemption_allowance <= 0 || !running_.AnyYieldsTo(waiting.priority))) {
      return Queue::Turn::kLast;
    }
    if (IsPromised(job)) return Queue::Turn::kTaken;
    const bool may_be_held = waiting.is_point || max_gpus_per_user_ != 0;
    if (may_be_held && round_->quota.Count(job) != Hold::kNone) return Queue::Turn::kPassed;
    Offer(waiting, now, decisions);
    return Queue::Turn::kTaken;
  });
}

void Scheduler::KeepPromises(absl::Time now, Decisions& decisions) {
  Placer& placer = round_->placer;
  if (promised_.empty()) return;
  // Restarts go before the queue, so a promise must not be kept with the GPUs that they had.
  const Placer::Room of_restarts = LastGpusOfRestarts(urgent_);
  placer.Close(of_restarts);
  // Otherwise a small job could take a part of what was freed for a larger one.
  for (const Promise& promise : promised_) placer.Close(promise.room);
  for (const auto& [job, room] : std::exchange(promised_, {})) {
    placer.Open(room);
    std::vector<v1::JobHost> hosts = placer.StartNow(*job, LongestHold(*job), now);
    std::optional<Placer::Room> next =
        hosts.empty() ? placer.MakeRoom(*job, /*may_preempt=*/false) : Placer::Room();
    if (next) promised_.push_back({.job = job, .room = *std::move(next)});
    NotePlaced(*job, std::move(hosts), decisions);
  }
  placer.Open(of_restarts);
}

void Scheduler::PlaceUrgentJobs(absl::Time now, Decisions& decisions) {
  for (const auto& [id, job] : urgent_) {
    if (job->spec().has_notice()) {
      NotePlaced(*job, PlaceNotice(*job, hosts_), decisions);
      continue;
    }
    const bool may_preempt = IsRestart(*job) && FromProto(job->restart_time()) <= now &&
                             running_.AnyYieldsTo(job->spec().priority()) &&
                             !round_->placer.CanRestart(*job);
    if (!may_preempt || !Preempt(*job, decisions)) {
      NotePlaced(*job, round_->placer.Place(*job, now), decisions);
    }
  }
}

void Scheduler::Offer(const Queue::Waiting& waiting, absl::Time now, Decisions& decisions) {
  const bool can_only_start =
      round_->booking_allowance <= 0 && !running_.AnyYieldsTo(waiting.priority);
  if (can_only_start && !waiting.first_host.empty() &&
      round_->placer.IsSurelyFull(waiting.first_host)) {
    return;
  }
  Queue::Request& request = waiting.request->second;
  if (request.hopeless_in_round == round_number_ && waiting.longest_hold >= request.hopeless_for) {
    return;
  }
  const v1::JobRecord& job = *waiting.job;
  const size_t claims = round_->placer.claims();
  if (std::vector<v1::JobHost> hosts = StartOrWait(waiting, now, decisions); !hosts.empty()) {
    NotePlaced(job, std::move(hosts), decisions);
  } else if (round_->placer.claims() == claims) {
    request.hopeless_in_round = round_number_;
    request.hopeless_for = waiting.longest_hold;
  } else if (std::exchange(round_->favoured_priority, job.spec().priority()) !=
             job.spec().priority()) {
    queue_.Favour(job, now);
  }
}

std::vector<v1::JobHost> Scheduler::StartOrWait(const Queue::Waiting& waiting, absl::Time now,
                                                Decisions& decisions) {
  const v1::JobRecord& job = *waiting.job;
  Placer& placer = round_->placer;
  const bool may_preempt = running_.AnyYieldsTo(job.spec().priority());
  if (round_->is_plain && !may_preempt) return placer.Place(job, now);
  std::vector<v1::JobHost> hosts = placer.StartNow(job, waiting.longest_hold, now);
  if (!hosts.empty()) return hosts;
  if (std::optional<Placer::Room> room = may_preempt ? Preempt(job, decisions) : std::nullopt) {
    promised_.push_back({.job = &job, .room = *std::move(room)});
    return {};
  }
  // Past the allowance, jobs claim nothing until those ahead of them have started.
  if (round_->booking_allowance <= 0 || !placer.MayClaim(job, now)) return {};
  round_->booking_allowance -= HostsToSearch(job);
  if (round_->any_has_timeout && placer.Book(job, waiting.longest_hold, now)) return {};
  return placer.Place(job, now);
}

std::optional<Placer::Room> Scheduler::Preempt(const v1::JobRecord& job, Decisions& decisions) {
  if (round_->preemption_allowance <= 0) return std::nullopt;
  std::optional<Placer::Room> room = round_->placer.MakeRoom(job, /*may_preempt=*/true);
  if (!room) {
    round_->preemption_allowance -= HostsToSearch(job);
    return std::nullopt;
  }
  for (const uint64_t id : room->victims) decisions.preemptions.try_emplace(id, job.id());
  return room;
}

void Scheduler::NotePlaced(const v1::JobRecord& job, std::vector<v1::JobHost> hosts,
                           Decisions& decisions) {
  if (hosts.empty()) return;
  decisions.placements.push_back({.job_id = job.id(), .hosts = std::move(hosts)});
  round_->placed.push_back(&job);
  round_->any_has_timeout |= job.spec().has_timeout();
}

int64_t Scheduler::HostsToSearch(const v1::JobRecord& job) const {
  const auto& named = job.spec().hosts();
  return kLeastSearch + (named.empty() ? static_cast<int64_t>(hosts_.size()) : named.size());
}

void Scheduler::DropPromise(const v1::JobRecord& job) {
  std::erase_if(promised_, [&](const Promise& promise) { return promise.job == &job; });
}

bool Scheduler::IsPromised(const v1::JobRecord& job) const {
  return std::ranges::count(promised_, &job, &Promise::job) > 0;
}

Quota Scheduler::NewQuota() const {
  Quota quota(max_gpus_per_user_, shares_, running_);
  for (const auto& [id, job] : urgent_) quota.Count(*job);
  return quota;
}

void Scheduler::CountPromised(Quota& quota) const {
  for (const Promise& promise : promised_) quota.Count(*promise.job);
}

}  // namespace muster
