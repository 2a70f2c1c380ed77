#include "controller/scheduler/scheduler.h"

namespace muster {
namespace {

// A `notify` command runs on the first of its job's hosts that is connected, even a drained one. If
// all are lost, it runs on any host that would have the user.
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
    if (!one_may_return && will_do(host)) return place_on(name);
  }
  return {};
}

}  // namespace

void Scheduler::Add(const v1::JobRecord& job) {
  if (!job.attempts().empty() || job.spec().has_notice()) {
    urgent_[job.id()] = &job;
    Reconsider();
    return;
  }
  auto& request = *requests_.try_emplace(RequestKey(job)).first;
  ++request.second.jobs;
  ++queued_by_user_[job.user()];
  queue_[job.id()] = {.job = &job, .request = &request};
}

void Scheduler::Remove(const v1::JobRecord& job) {
  urgent_.erase(job.id());
  if (const auto queued = queue_.find(job.id()); queued != queue_.end()) Dequeue(queued);
  Reconsider();
}

std::vector<Scheduler::Placement> Scheduler::Schedule(absl::Time now) {
  std::vector<Placement> placements;
  if (!placer_ || now >= placer_->valid_until()) {
    placer_ = std::make_unique<Placer>(hosts_, ports_);
    ++round_;
    offered_through_ = 0;
    for (const auto& [id, job] : urgent_) {
      std::vector<v1::JobHost> hosts =
          job->spec().has_notice() ? PlaceNotice(*job, hosts_) : placer_->Place(*job, now);
      if (!hosts.empty()) placements.push_back({.job_id = id, .hosts = std::move(hosts)});
    }
    for (const Placement& placement : placements) urgent_.erase(placement.job_id);
  }
  for (auto next = queue_.upper_bound(offered_through_); next != queue_.end();) {
    offered_through_ = next->first;
    Request& request = next->second.request->second;
    if (request.hopeless_in_round != round_) {
      const size_t claims = placer_->claims();
      if (auto hosts = placer_->Place(*next->second.job, now); !hosts.empty()) {
        placements.push_back({.job_id = next->first, .hosts = std::move(hosts)});
        next = Dequeue(next);
        continue;
      }
      if (placer_->claims() == claims) request.hopeless_in_round = round_;
    }
    ++next;
  }
  placer_->OnLeased();
  return placements;
}

std::vector<v1::JobHost> Scheduler::Preview(const v1::JobRecord& job, absl::Time now) const {
  std::vector<v1::JobHost> placed = Placer(hosts_, ports_).Place(job, now);
  for (const bool revive : {false, true}) {
    if (!placed.empty()) break;
    Hosts idle;
    for (const auto& [name, host] : hosts_) {
      idle[name] = {.name = name,
                    .info = host.info,
                    .kind = host.kind,
                    .connected = revive || host.connected};
      idle[name].info.clear_device_trouble();
    }
    placed = Placer(idle, PortLeases()).Place(job, now);
  }
  return placed;
}

size_t Scheduler::QueuedJobsOf(const std::string& user) const {
  const auto found = queued_by_user_.find(user);
  return found == queued_by_user_.end() ? 0 : found->second;
}

Scheduler::Queue::iterator Scheduler::Dequeue(Queue::iterator queued) {
  --queued_by_user_[queued->second.job->user()];
  auto& [key, request] = *queued->second.request;
  if (--request.jobs == 0) requests_.erase(requests_.find(key));
  return queue_.erase(queued);
}

}  // namespace muster
