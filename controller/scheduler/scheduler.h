// Decides which waiting jobs start, and where. Waiting jobs and the hosts' free GPUs go in;
// placements and reasons come out. It changes no job and no host, does no I/O and reads no clock.
//
// It keeps its conclusions until it is told to reconsider, so a submit costs one job's placement.
// In a new round, a job that can have none of the free GPUs costs a lookup, whatever the cluster's
// size.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"

#include "controller/scheduler/placer.h"

namespace muster {

class Scheduler {
 public:
  struct Placement {
    uint64_t job_id = 0;
    // By machine rank, without ranks or addresses.
    std::vector<v1::JobHost> hosts;
  };

  // Both must outlive the scheduler. Call Reconsider whenever they change, other than by leasing
  // what Schedule has returned.
  Scheduler(const Hosts& hosts, const PortLeases& ports) : hosts_(hosts), ports_(ports) {}

  // The record must stay where it is until the job is placed or removed.
  void Add(const v1::JobRecord& job);
  void Remove(const v1::JobRecord& job);
  void Reconsider() { placer_.reset(); }

  // Returns the jobs that can start now, which no longer wait. Lease their hosts before the next
  // call.
  std::vector<Placement> Schedule(absl::Time now);
  // Returns when time alone could let another job start.
  absl::Time valid_until() const {
    return placer_ ? placer_->valid_until() : absl::InfiniteFuture();
  }

  // Returns the hosts that the job would get now, or else on an idle cluster.
  std::vector<v1::JobHost> Preview(const v1::JobRecord& job, absl::Time now) const;
  std::string Explain(const v1::JobRecord& job, absl::Time now, Placer::Explanations& known) const {
    return Placer(hosts_, ports_).Explain(job, now, known);
  }
  // Counts the jobs that have yet to start for the first time.
  size_t QueuedJobsOf(const std::string& user) const;

 private:
  // What some queued jobs all ask for.
  struct Request {
    size_t jobs = 0;
    // In this round, one of them could neither start nor claim a GPU, so the later ones cannot.
    uint64_t hopeless_in_round = 0;
  };
  struct Queued {
    const v1::JobRecord* job;
    std::pair<const std::string, Request>* request;
  };
  using Queue = std::map<uint64_t, Queued>;

  Queue::iterator Dequeue(Queue::iterator queued);

  const Hosts& hosts_;
  const PortLeases& ports_;
  // Restarts and `notify` commands, which go before the queue.
  std::map<uint64_t, const v1::JobRecord*> urgent_;
  Queue queue_;
  absl::node_hash_map<std::string, Request> requests_;
  absl::flat_hash_map<std::string, size_t> queued_by_user_;

  // Holds this round's claims. It is null when a new round is due.
  std::unique_ptr<Placer> placer_;
  uint64_t round_ = 0;
  // The placer has been offered the queue up to this job.
  uint64_t offered_through_ = 0;
};

}  // namespace muster
