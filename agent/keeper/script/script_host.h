// Runs a job's script on this host, and serves the launchers and stand-ins inside it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>

#include "agent/keeper/hook/hook_folder.h"
#include "agent/keeper/hook/job_socket.h"
#include "agent/keeper/output/output.h"
#include "agent/keeper/process/spawn.h"
#include "agent/keeper/script/background_work.h"
#include "agent/keeper/script/escaped_workers.h"
#include "agent/keeper/script/session_router.h"
#include "agent/keeper/script/waiting_launcher.h"
#include "agent/keeper/supervisor/supervisor.h"

namespace muster {

class ScriptHost : public ScriptRuntime {
 public:
  // Returns what is to get a copy of the ranks' output on that descriptor, or null.
  using CopyOf = std::function<Output::Copy(int stream)>;

  struct Parts {
    EventLoop& loop;
    const SteadyClock& clock;
    const v1::Plan& plan;
    Supervisor& supervisor;
    JobSocket& socket;
    Output& output;
    std::function<Runtime::Started(const v1::RankLaunch&, const Inheritance&, const CopyOf&,
                                   bool are_tasks)>
        start_ranks;
    std::function<void(const v1::Relay&)> send_relay;
    // Runs the first function where it may block, and then the second on the loop.
    std::function<void(std::function<std::vector<EscapedWorker>()>,
                       std::function<void(const std::vector<EscapedWorker>&)>)>
        scan;
  };

  // It uses none of the parts until OnPrepared.
  explicit ScriptHost(Parts parts);

  // `prepared` is what the plan's launch would give a rank.
  void OnPrepared(Inheritance prepared, std::shared_ptr<const HookFolder> hook);
  void OnRequest(Client client, const v1::JobRequest& request);
  void OnClosed(Client client);
  void OnDrained(Client client);
  void OnRelay(const v1::Relay& relay);
  // This does not call the supervisor.
  void OnChildEnded(pid_t pid, const v1::RankExit& exit);

  void OnRankReplaced(pid_t rank, pid_t standby);
  // The script neither started this child of the keeper's, nor waits for it.
  void AddBystander(pid_t pid) { background_.AddBystander(pid); }
  void AddService(pid_t pid) { background_.AddService(pid); }
  void SetVariable(const std::string& name, const std::string& value) {
    inheritance_.env[name] = value;
  }

  bool IsEscapedWorker(pid_t pid) const { return escaped_.contains(pid); }

  absl::StatusOr<pid_t> StartScript() override;
  void AddScriptEvidence(v1::RankExit& exit) override;
  v1::OutputSizes ReleaseRankLogs() override { return parts_.output.ReleaseRanks(source()); }
  void AnswerLauncher(const v1::LaunchOrder& order) override;
  bool HasBackgroundWork() override { return background_.Find().has_value(); }
  int LastCommandStatus() const override { return last_command_status_; }

 private:
  // The launcher whose ranks have yet to start.
  struct Pending {
    Client client;
    v1::LaunchWish wish;
    // It has a binding once the launch is bound.
    v1::LaunchOrder order;
  };

  void OnWish(Client client, const v1::LaunchWish& wish);
  void OnStart(Client client, const v1::StartRanks& start);
  void Decline(Client client, bool alone);
  void Fail(const std::string& message);
  absl::StatusOr<pid_t> StartCommand(std::vector<std::string> argv, std::map<int, int> descriptors);
  absl::StatusOr<pid_t> StartServer(int connection);
  void OnSecond();
  // `asker` gets `done` once the scan is over.
  void ScanForEscapes(std::optional<Client> asker);
  std::set<pid_t> LiveRanks() const;
  // Returns the name of the mount namespace that the job's processes start in.
  std::string JobMounts() const;
  bool running() const { return parts_.supervisor.report().phase() == v1::AttemptReport::RUNNING; }
  int32_t source() const { return HostSource(parts_.plan.machine_rank()); }

  const Parts parts_;
  std::shared_ptr<const HookFolder> hook_;
  // What the script and the sessions' servers start with.
  Inheritance inheritance_;
  pid_t script_pid_ = 0;
  std::optional<Pending> pending_;
  // By client id. A launcher stays here until its connection has closed and its ranks have ended.
  std::map<uint64_t, WaitingLauncher> launchers_;
  // The ids of those that a session started. The death of a step kills them, and their ranks must
  // go too, though those are the keeper's children.
  std::set<uint64_t> remote_launchers_;
  SessionRouter sessions_;
  std::set<pid_t> servers_;
  int last_command_status_ = 0;
  BackgroundWork background_;
  bool noted_background_ = false;
  std::set<pid_t> escaped_;
  int scans_ = 0;
  Event second_;
};

}  // namespace muster
