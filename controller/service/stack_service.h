// ctl stacks: asks each of a job's hosts, and groups the answers. It changes nothing, so it stays
// outside the cluster's state machine.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "controller/service/coordinator.h"
#include "controller/service/gate.h"

namespace muster {

class StackService {
 public:
  StackService(const Gate& gate, EventLoop& loop, Coordinator& coordinator);

 private:
  using Call = rpc::Stream<v1::JobRef, v1::Stacks>;

  struct Request {
    Call call;
    uint64_t job_id = 0;
    std::string workdir;
    std::map<std::string, v1::JobHost> awaited;
    std::vector<std::string> unreached;
    std::vector<v1::RankView> views;
    std::unique_ptr<Event> deadline;
  };

  void Ask(const Call& call, const v1::JobRecord& job);
  void OnAnswer(const std::string& host, const v1::Inspection& inspection);
  void Reply(const std::string& request_id);

  EventLoop& loop_;
  Coordinator& coordinator_;
  std::map<std::string, Request> requests_;
};

}  // namespace muster
