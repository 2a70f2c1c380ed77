// The real host behind Attempts: keepers, their folders and their ports.
#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "agent/attempts/attempts.h"
#include "agent/keeper/attempt_folder.h"
#include "agent/keeper/message_socket.h"
#include "agent/link/log_shipper.h"
#include "agent/link/upload_fetch.h"
#include "common/os/event_loop.h"
#include "proto/keeper.pb.h"

namespace muster {

struct MachineSettings {
  // Holds a folder for each attempt.
  std::string folder;
  std::string host_name;
  std::string keeper_program;
  bool in_scopes = false;
  bool allow_root = false;
  // The user whose jobs run under the agent's own account, or "".
  std::string owner;
  uint64_t spool_limit_bytes = 0;
  std::string temporary_folder;
  // With no variables.
  v1::HealthCheck health_check;
};

// Use it only on its loop.
class LocalMachine : public Machine {
 public:
  LocalMachine(EventLoop& loop, MachineSettings settings, const ControllerAccess& access,
               LogShipper& shipper, std::function<void(const v1::AgentMessage&)> tell_controller);

  // Takes on what earlier runs of the agent left in the folder.
  absl::Status Recover();

  Attempts& attempts() { return attempts_; }

  v1::PortReport FindPort(uint32_t wanted) override;
  absl::Status StartKeeper(const std::string& attempt_id,
                           const v1::Assignment& assignment) override;
  void TellKeeper(const v1::Order& order) override;
  void Sweep(const std::string& attempt_id) override;
  void Discard(const std::string& attempt_id) override;
  void TellController(const v1::AgentMessage& message) override { tell_controller_(message); }

 private:
  struct Child {
    Fd process;
    std::unique_ptr<Event> ended;
  };

  AttemptFolder FolderOf(const std::string& attempt_id) const;
  std::string MarkOf(const std::string& attempt_id) const;
  absl::StatusOr<v1::Account> AccountFor(const std::string& user) const;
  absl::StatusOr<v1::Plan> PlanFor(const std::string& attempt_id,
                                   const v1::Assignment& assignment) const;
  absl::Status Launch(const v1::StartRecord& record, const v1::Plan& plan);
  void Follow(const v1::StartRecord& record);
  void Attach(const std::string& attempt_id);
  void OnKeeperMessage(const std::string& attempt_id, const std::string& bytes);
  void FetchUpload(const std::string& attempt_id, const v1::Upload& upload);
  void OnKeeperGone(const std::string& attempt_id);
  void SweepRound(const std::string& attempt_id, absl::Duration waited);
  void Retry(const std::string& attempt_id, absl::Duration delay, EventLoop::Task task);

  EventLoop& loop_;
  const MachineSettings settings_;
  const std::string boot_id_;
  const ControllerAccess& access_;
  LogShipper& shipper_;
  const std::function<void(const v1::AgentMessage&)> tell_controller_;
  Attempts attempts_{*this};
  std::map<std::string, std::unique_ptr<MessageSocket>> keepers_;
  std::map<std::string, std::unique_ptr<Event>> retries_;
  std::map<std::string, UploadFetch> fetches_;
  std::list<Child> children_;
};

}  // namespace muster
