// Remembers the latest submits, so that one that is repeated makes no second job.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"

namespace muster {

inline constexpr size_t kRememberedRequests = 10'000;

class RequestMemory {
 public:
  struct Request {
    std::string user;
    std::string request_id;
    uint64_t job_id = 0;
  };

  void Add(Request request) {
    if (request.request_id.empty()) return;
    job_ids_[{request.user, request.request_id}] = request.job_id;
    oldest_first_.push_back(std::move(request));
    if (oldest_first_.size() <= kRememberedRequests) return;
    job_ids_.erase(std::pair(oldest_first_.front().user, oldest_first_.front().request_id));
    oldest_first_.pop_front();
  }

  std::optional<uint64_t> JobOf(const std::string& user, const std::string& request_id) const {
    const auto found = job_ids_.find(std::pair(user, request_id));
    return found == job_ids_.end() ? std::nullopt : std::optional(found->second);
  }

 private:
  absl::flat_hash_map<std::pair<std::string, std::string>, uint64_t> job_ids_;
  std::deque<Request> oldest_first_;
};

}  // namespace muster
