// Runs one attempt on this host, whatever becomes of the agent and the controller. It turns what
// happens on the event loop into the Supervisor's events, and carries out what that decides.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include "agent/keeper/channel/agent_channel.h"
#include "agent/keeper/evidence/dump_folder.h"
#include "agent/keeper/evidence/oom_watch.h"
#include "agent/keeper/evidence/usage_meter.h"
#include "agent/keeper/insight/inspector.h"
#include "agent/keeper/preparation/preparation.h"
#include "agent/keeper/runtime/errands.h"
#include "agent/keeper/runtime/signaller.h"
#include "agent/keeper/script/script_host.h"
#include "agent/keeper/standby/recipe_book.h"
#include "agent/keeper/standby/standbys.h"
#include "agent/keeper/standby/warm_launcher.h"
#include "agent/keeper/supervisor/supervisor.h"
#include "agent/keeper/visit/visits.h"

namespace muster {

// It stops the loop once the final report is on disk or, if the disk fails, has reached an agent.
class LocalRuntime : private Runtime {
 public:
  LocalRuntime(EventLoop& loop, const AttemptFolder& folder, Fd listener, v1::Plan plan,
               Inheritance inheritance, Cgroup cgroup, Standbys standbys);

  // If this is true, a thread could still touch the runtime or its loop, so destroy neither.
  bool has_stuck_thread() const { return errands_.any_unfinished(); }

 private:
  void AbandonPreparation() override;
  bool IsUnpackingUpload() const override { return preparation_.unpacking(); }
  Started StartRanks(const v1::RankLaunch& launch) override;
  Reaped Reap() override;
  void SignalRank(pid_t pid, int signal) override;
  std::map<pid_t, v1::RankView> LookBeforeStop() override;
  bool SignalNewChildren(int signal) override;
  void SignalFilters(int signal) override { signaller_.SignalFilters(signal); }
  std::vector<pid_t> KillAll() override { return signaller_.KillAll(); }
  void AddInsight(v1::RankReport& rank) override;
  void AddEvidence(v1::RankReport& rank) override;
  void Inspect(const v1::InspectOrder& order, absl::Time last_change, bool take_stacks) override;
  bool RemoveJobFolders() override;
  bool IsBusyWithFiles() const override { return errands_.worth_waiting_for(); }
  void Note(const std::string& line) override;
  void FinishOutput(v1::AttemptReport& report) override;
  void AnnounceReport() override { agent_.AnnounceReport(); }
  void SaveReportAndExit() override { spool_.Finish(supervisor_.report().SerializeAsString()); }
  void WakeAt(absl::Time time) override { wake_.After(time - clock_.Now()); }

  void OnOrder(const v1::Order& order);
  void OnSignal(int signal);
  void OnPrepared(const std::optional<v1::Fault>& fault);
  void TakeUpload(const v1::UploadFetched& fetched);
  void MakeHookFolder();
  // Tells the supervisor of the preparation's end, once the job's folders are made too.
  void PassOnPrepared();
  void OnJobRequest(Client client, const v1::JobRequest& request);
  void OnJoining(pid_t pid, const v1::Joining& joining);
  void OnWatch(Client client, const v1::Watch& watch);
  // Returns the live rank that the first process of the lineage belongs to, or null.
  const v1::RankReport* RankOf(const std::vector<pid_t>& lineage) const;
  void Warn(const std::string& warning);
  ScriptHost::Parts ScriptParts();
  Services::Handlers ServiceHandlers();
  void AddOomKill(pid_t pid, v1::RankExit& exit);
  Started StartRanksWith(const v1::RankLaunch& launch, const Inheritance& shared,
                         const ScriptHost::CopyOf& copy_of, bool are_tasks);
  absl::Status SpawnRanks(const v1::RankLaunch& launch, const Inheritance& shared,
                          const ScriptHost::CopyOf& copy_of, bool are_tasks,
                          std::vector<pid_t>& pids);
  void TakeCheckpoint(const std::string& path);

  // These are in local_runtime_standby.cc. The first returns, by local rank, the socket to each
  // standby that is ready.
  std::map<int, Fd> OfferStandbys(const v1::RankLaunch& launch);
  // Returns false if the request is of another kind.
  bool OnLaunchersStandbyRequest(Client client, const v1::JobRequest& request);
  void OfferLaunchersStandby(Client client, const std::string& launcher);
  void Spoil(const std::string& name, const std::string& why);
  bool OnStandbyRequest(Client client, const v1::JobRequest& request);
  void OnRecipe(pid_t pid, const v1::RankReport& rank, const v1::StandbyRecipe& recipe);
  bool MakeWay(pid_t pid, const v1::RankReport& rank);
  int LocalRankOf(const v1::RankReport& rank) const;

  // These are in local_runtime_visit.cc.
  Visits::Handlers VisitHandlers();
  void OnBreakpoint(Client client, const std::string& place);
  void LeaveBreakpoint(Client client);

  void MeasureUsage();
  v1::RankView View(pid_t worker, uint32_t rank);
  std::string Shorten(std::string output) const;

  EventLoop& loop_;
  const AttemptFolder folder_;
  const Cgroup cgroup_;
  const v1::Plan plan_;
  const SteadyClock clock_;
  Supervisor supervisor_;
  bool spool_finished_ = false;
  // This is null if the job has no dump folder.
  std::shared_ptr<const DumpFolder> dumps_;

  // This is null if the job has no hook, and unset while the folder is being made.
  std::optional<std::shared_ptr<const HookFolder>> hook_;
  // The preparation has ended well, and the supervisor has yet to hear of it.
  bool prepared_ = false;
  // The ranks that have joined a world. Only a rank's first world says anything about the job.
  std::set<pid_t> joined_ranks_;
  // This comes before the spool, whose thread must start with the signals blocked.
  SignalWatcher signals_;
  AgentChannel agent_;
  SpoolWriter spool_;
  Output output_;
  Preparation preparation_;
  Services services_;
  bool service_folders_removed_ = false;
  OomWatch oom_watch_;
  UsageMeter usage_meter_;
  InsightBoard insights_;
  StackDumps stack_dumps_;
  Inspector inspector_;
  Signaller signaller_;
  Errands errands_;
  Event wake_;
  Event gathered_exits_;
  JobSocket job_socket_;
  ScriptHost script_;
  // Those that the attempt before has left for this one.
  Standbys standbys_;
  WarmLauncher warm_launcher_;
  RecipeBook recipes_;
  Breakpoints breakpoints_{job_socket_};
  Visits visits_{loop_, plan_.account(), breakpoints_, VisitHandlers()};
  // The absolute path that `resume` gives the ranks, or "".
  std::string checkpoint_;
};

}  // namespace muster
