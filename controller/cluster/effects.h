// What the cluster's state machine asks of the world.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proto/agent.pb.h"
#include "proto/records.pb.h"

namespace muster {

// To be stored all or nothing. A key with no record is to be deleted.
struct Changes {
  std::map<uint64_t, v1::JobRecord> jobs;
  std::map<std::string, std::optional<v1::HostRecord>> hosts;
  std::map<std::string, std::optional<v1::CredentialRecord>> credentials;
  // The highest job id in use, if that has risen.
  uint64_t last_job_id = 0;

  bool empty() const {
    return jobs.empty() && hosts.empty() && credentials.empty() && last_job_id == 0;
  }
};

struct HostOrder {
  std::string host;
  v1::Order order;

  // The other orders need not wait, and a stop must not: a slow or full disk would leave ranks
  // running. One sent just before a crash is found again in the host's next report.
  bool waits_for_store() const {
    return order.has_prepare() || order.has_start() || order.has_forget();
  }
};

inline v1::Order& AddOrder(const std::string& host, const std::string& attempt_id,
                           std::vector<HostOrder>& orders) {
  orders.push_back({.host = host});
  orders.back().order.set_attempt_id(attempt_id);
  return orders.back().order;
}

struct Effects {
  Changes changes;
  // Each goes on its host's current connection, or nowhere. Those that wait for the store go, in
  // order, once these changes and all earlier ones are on disk.
  std::vector<HostOrder> orders;
};

}  // namespace muster
