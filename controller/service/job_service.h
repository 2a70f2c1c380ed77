// What users ask about jobs, apart from their logs.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "controller/service/coordinator.h"
#include "controller/service/gate.h"

namespace muster {

class JobService {
 public:
  JobService(const Gate& gate, EventLoop& loop, Coordinator& coordinator);

 private:
  using StatusCall = rpc::Stream<v1::JobRef, v1::JobStatus>;
  struct Watcher {
    Caller caller;
    StatusCall call;
  };

  void Submit(const Caller& caller, const rpc::Stream<v1::SubmitRequest, v1::SubmitReply>& call,
              v1::SubmitRequest& request);
  void Get(const Caller& caller, const StatusCall& call, const v1::JobRef& ref, bool watch);
  void List(const Caller& caller, const rpc::Stream<v1::ListJobsRequest, v1::JobList>& call,
            const v1::ListJobsRequest& request);
  void Cancel(const Caller& caller, const rpc::Stream<v1::CancelRequest, v1::JobStatus>& call,
              const v1::CancelRequest& request);
  void Signal(const Caller& caller, const rpc::Stream<v1::SignalRequest, v1::SignalReply>& call,
              const v1::SignalRequest& request);

  // Finds a job that the caller may control, and never guesses among active ones.
  void FindTarget(const Caller& caller, v1::JobRef ref,
                  std::function<void(const Coordinator::JobResult&)> then);
  v1::JobStatus DescribeFor(const Caller& caller, const v1::JobRecord& job) const;
  v1::JobList MakeList(const Caller& caller, const std::vector<v1::JobRecord>& stored,
                       size_t ended_limit) const;
  void TellWatchers(const v1::JobRecord& job);

  Coordinator& coordinator_;
  std::map<uint64_t, std::vector<Watcher>> watchers_;
};

}  // namespace muster
