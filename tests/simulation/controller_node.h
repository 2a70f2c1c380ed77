// The real Cluster, with a stand-in for what Coordinator, Journal and AgentService do around it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "controller/cluster/cluster.h"
#include "tests/simulation/channel.h"
#include "tests/simulation/ledger.h"
#include "tests/simulation/stored_records.h"

namespace muster::simulation {

class ControllerNode {
 public:
  static constexpr absl::Duration kHostTimeout = absl::Seconds(10);

  // `on_lost` runs when a host is declared lost.
  ControllerNode(Scheduler& scheduler, Ledger& ledger,
                 std::function<void(const std::string&)> on_lost);

  // A commit that is under way may or may not reach the disk.
  void Crash(absl::Duration downtime);
  void Pause(absl::Duration duration);
  // Commits are slow, or fail, for so long.
  void SpoilDisk(absl::Duration duration, bool failing);
  void TakeBackup() { backup_ = disk_; }
  void CrashAndRestore(absl::Duration downtime);

  // These three are only for a controller that is answering.
  void Accept(const std::string& host, Connection& connection, const absl::Time& cut_until);
  void Submit(const v1::JobSpec& spec, const std::function<void(std::optional<uint64_t>)>& reply);
  void Cancel(uint64_t job_id, bool skip_grace);

  bool answering() const { return cluster_ && scheduler_.now() >= paused_until_; }
  const Cluster& cluster() const { return *cluster_; }
  // Returns whether the controller still listens for the host on some earlier connection.
  bool HasOtherSession(const std::string& host, const Connection* connection) const {
    return sessions_.contains(host) && sessions_.at(host) != connection;
  }
  const StoredRecords& disk() const { return disk_; }
  bool was_restored() const { return was_restored_; }
  bool idle() const { return answering() && !writing_ && next_.waiters.empty(); }

 private:
  struct Waiter {
    std::function<void()> on_stored;
    std::function<void()> on_trouble;
  };
  struct Group {
    std::vector<Changes> changes;
    std::vector<Waiter> waiters;
  };

  void Start();
  void After(absl::Duration delay, const std::function<void()>& event);
  void OnMessage(const std::string& host, Connection& connection,
                 const std::optional<v1::AgentMessage>& message);
  void HangUp(const std::string& host);
  Cluster& Change();
  void Flush();
  void SetAlarm();
  void Commit(Changes changes, Waiter waiter);
  void WriteNext();
  void OnWritten();
  void Store(const Group& group);

  Scheduler& scheduler_;
  Ledger& ledger_;
  const std::function<void(const std::string&)> on_lost_;

  StoredRecords disk_;
  bool disk_is_backup_ = false;
  bool was_restored_ = false;
  StoredRecords backup_;
  absl::Time disk_slow_until_ = absl::InfinitePast();
  absl::Time disk_failing_until_ = absl::InfinitePast();
  int attempts_made_ = 0;

  // These go with a crash.
  Lifetime events_;
  std::unique_ptr<Cluster> cluster_;
  absl::Time paused_until_ = absl::InfinitePast();
  absl::Time alarm_ = absl::InfiniteFuture();
  bool flush_due_ = false;
  std::vector<Connection*> accepted_;
  std::map<std::string, Connection*> sessions_;
  std::set<std::string> lost_;
  std::optional<Group> writing_;
  Group next_;
};

}  // namespace muster::simulation
