#include "agent/keeper/script/script_host.h"

#include <unistd.h>

#include <csignal>

#include "absl/strings/str_cat.h"

#include "agent/keeper/checkpoints/resumption.h"
#include "agent/keeper/process/process_tree.h"
#include "agent/keeper/script/launch_request.h"
#include "agent/keeper/supervisor/fault.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/phase.h"
#include "common/os/signals.h"

namespace muster {
namespace {

// More than this many scans at once would only find the same.
constexpr int kMostScans = 4;

}  // namespace

ScriptHost::ScriptHost(Parts parts)
    : parts_(std::move(parts)),
      sessions_(parts_.socket,
                {.send = parts_.send_relay,
                 .start_server = [this](int connection) { return StartServer(connection); },
                 .on_carries_ranks = [this](pid_t pid) { background_.AddLauncher(pid); }}),
      second_(parts_.loop, [this] { OnSecond(); }) {}

void ScriptHost::OnPrepared(Inheritance prepared, std::shared_ptr<const HookFolder> hook) {
  hook_ = std::move(hook);
  inheritance_ = std::move(prepared);
  hook_->AddScriptAids(inheritance_.env);
  const auto launcher = inheritance_.env.find("MUSTER_LAUNCHER");
  if (launcher != inheritance_.env.end() && launcher->second == "head") background_.DropRayNodes();
  second_.After(absl::Seconds(1));
}

void ScriptHost::OnRequest(Client client, const v1::JobRequest& request) {
  if (request.has_want()) OnWish(client, request.want());
  if (request.has_start()) OnStart(client, request.start());
  if (request.has_packet()) sessions_.OnPacket(client, request.packet());
  if (request.has_escaped()) ScanForEscapes(client);
  if (request.has_failure()) {
    parts_.socket.ReplyDone(client);
    Fail(request.failure());
  }
  // In a teardown the ranks get the stop signal from the keeper, and must not get it twice.
  const auto launcher = launchers_.find(client.id);
  if (request.has_signal() && running() && launcher != launchers_.end()) {
    launcher->second.Signal(request.signal());
  }
}

void ScriptHost::OnClosed(Client client) {
  sessions_.OnClosed(client);
  OnDrained(client);
  const bool was_remote = remote_launchers_.erase(client.id) > 0;
  if (const auto launcher = launchers_.find(client.id); launcher != launchers_.end()) {
    if (was_remote && running()) launcher->second.Signal(SIGKILL);
    if (!launcher->second.has_live_ranks()) launchers_.erase(launcher);
  }
  if (!pending_ || pending_->client.id != client.id) return;
  const std::string name = pending_->wish.launcher();
  pending_.reset();
  Fail(name + " ended while it waited for the other hosts, before its ranks had started");
}

void ScriptHost::OnDrained(Client client) {
  const auto launcher = launchers_.find(client.id);
  if (launcher != launchers_.end()) launcher->second.OnDrained();
}

void ScriptHost::OnRelay(const v1::Relay& relay) {
  // The first host may be quicker to start than this one. It will send the packet again.
  if (parts_.supervisor.report().has_script()) sessions_.OnRelay(relay);
}

void ScriptHost::OnChildEnded(pid_t pid, const v1::RankExit& exit) {
  background_.OnChildEnded(pid);
  if (pid == script_pid_) script_pid_ = 0;
  if (servers_.erase(pid) > 0) last_command_status_ = ShellStatus(exit.code(), exit.signal());
  for (auto& [id, launcher] : launchers_) {
    if (!launcher.OnChildEnded(pid, exit)) continue;
    parts_.output.DrainAll();
    background_.OnLaunchEnded();
    launcher.ReportEnd();
  }
}

void ScriptHost::OnRankReplaced(pid_t rank, pid_t standby) {
  for (auto& [id, launcher] : launchers_) launcher.ReplaceRank(rank, standby);
}

absl::StatusOr<pid_t> ScriptHost::StartScript() {
  parts_.output.ClearTail(source());
  const auto& words = parts_.plan.launch().argv();
  std::vector<std::string> argv(words.begin(), words.end());
  const auto checkpoint = inheritance_.env.find(kCheckpointVariable);
  if (checkpoint != inheritance_.env.end() && IsShellThatTakesArguments(argv)) {
    AddResumeArguments(parts_.plan.checkpoints().resume(), checkpoint->second, argv);
  }
  ASSIGN_OR_RETURN(script_pid_, StartCommand(std::move(argv), {}));
  return script_pid_;
}

void ScriptHost::AddScriptEvidence(v1::RankExit& exit) {
  const Tail& tail = parts_.output.TailOf(source());
  exit.set_last_output(tail.Text());
  *exit.mutable_quiet_for() = ToProto(tail.QuietFor(parts_.clock.Now()));
}

void ScriptHost::AnswerLauncher(const v1::LaunchOrder& order) {
  if (!pending_) return;
  if (!order.has_binding()) {
    Decline(pending_->client, /*alone=*/true);
    pending_.reset();
    return;
  }
  pending_->order = order;
  parts_.output.ContinueRanks(order.rank_output());
  v1::JobReply reply;
  *reply.mutable_bound() = order.binding();
  parts_.socket.Reply(pending_->client, reply);
}

void ScriptHost::OnWish(Client client, const v1::LaunchWish& wish) {
  if (IsInContainer(client.pid, JobMounts())) {
    Decline(client, /*alone=*/false);
    return;
  }
  const std::vector<pid_t> lineage = LineageOf(client.pid);
  const bool from_rank = !lineage.empty() && LiveRanks().contains(lineage.back());
  const absl::StatusOr<bool> waits = parts_.supervisor.OnWish(wish, from_rank, parts_.clock.Now());
  if (!waits.ok()) {
    parts_.socket.Refuse(client, waits.status());
  } else if (*waits) {
    pending_ = {.client = client, .wish = wish};
    background_.AddLauncher(client.pid);
    if (!lineage.empty() && servers_.contains(lineage.back())) remote_launchers_.insert(client.id);
    for (const pid_t ancestor : lineage) sessions_.NoteRanksUnder(ancestor);
  } else {
    Decline(client, /*alone=*/true);
  }
  parts_.supervisor.OnWake(parts_.clock.Now());
}

void ScriptHost::OnStart(Client client, const v1::StartRanks& start) {
  const bool is_pending = pending_ && pending_->client.id == client.id;
  const Pending pending = is_pending ? pending_.value_or(Pending()) : Pending();
  const v1::LaunchOrder& order = pending.order;
  if (!running() || !order.has_binding() ||
      std::cmp_not_equal(start.ranks_size(), order.binding().rank_count())) {
    parts_.socket.Refuse(
        client, Refused(running() ? "those ranks were not bound" : "the job is being stopped"));
    return;
  }
  Inheritance shared =
      InheritanceOf(start, order, parts_.plan.script(), inheritance_, pending.wish.tasks());
  // A task of srun may go on to start a launcher.
  pending.wish.tasks() ? hook_->AddScriptAids(shared.env) : hook_->RemoveScriptAids(shared.env);
  hook_->AddHook(shared.env);
  pending_.reset();
  launchers_.erase(client.id);
  WaitingLauncher& launcher =
      launchers_.try_emplace(client.id, parts_.loop, parts_.socket, parts_.output, client, start)
          .first->second;
  const auto copy_of = [&](int stream) -> Output::Copy {
    if (!launcher.Copies(stream)) return nullptr;
    // Slurm keeps its tasks' lines whole. A launcher's workers share one descriptor.
    const size_t copy = launcher.AddCopy(stream, /*whole_lines=*/pending.wish.tasks());
    return [this, copy, id = client.id](absl::string_view data) {
      const auto found = launchers_.find(id);
      return found == launchers_.end() || found->second.Copy(copy, data);
    };
  };
  const v1::RankLaunch launch = RanksOf(start, order.binding());
  const Runtime::Started started =
      parts_.start_ranks(launch, shared, copy_of, pending.wish.tasks());
  launcher.SetRanks(started.pids);
  parts_.supervisor.OnLaunched(launch, started, parts_.clock.Now());
}

void ScriptHost::Decline(Client client, bool alone) {
  v1::JobReply reply;
  reply.mutable_declined()->set_alone(alone);
  parts_.socket.Reply(client, reply);
}

void ScriptHost::Fail(const std::string& message) {
  v1::Fault fault = MakeFault(v1::Fault::SCRIPT, message);
  fault.set_last_output(parts_.output.TailOf(source()).Text());
  parts_.supervisor.OnJobFault(fault, parts_.clock.Now());
}

absl::StatusOr<pid_t> ScriptHost::StartCommand(std::vector<std::string> argv,
                                               std::map<int, int> descriptors) {
  ASSIGN_OR_RETURN(const Fd output, parts_.output.AddPipe(source(), v1::LogChunk::STDOUT));
  ASSIGN_OR_RETURN(const Fd errors, parts_.output.AddPipe(source(), v1::LogChunk::STDERR));
  descriptors[STDOUT_FILENO] = output.get();
  descriptors[STDERR_FILENO] = errors.get();
  return Spawn({.account = parts_.plan.account(),
                .inheritance = inheritance_,
                .argv = std::move(argv),
                .descriptors = std::move(descriptors)});
}

absl::StatusOr<pid_t> ScriptHost::StartServer(int connection) {
  if (!running()) return Refused("the job is being stopped");
  // /proc/self/exe works even if the job's user cannot reach the keeper's program by its path.
  absl::StatusOr<pid_t> pid = StartCommand({"/proc/self/exe", "--session"}, {{3, connection}});
  if (pid.ok()) {
    servers_.insert(*pid);
  } else {
    parts_.output.Note(source(), Annotate(pid.status(), "cannot run a command here").message());
  }
  return pid;
}

void ScriptHost::OnSecond() {
  if (HasReached(parts_.supervisor.report(), v1::AttemptReport::STOPPING)) return;
  second_.After(absl::Seconds(1));
  if (!running()) return;
  if (script_pid_ != 0) {
    background_.NoteDaemons(script_pid_, servers_);
    const bool after_launch =
        !parts_.supervisor.report().ranks().empty() && LiveRanks().empty() && !pending_;
    if (background_.OnlyFollowsLog(script_pid_, after_launch)) {
      parts_.output.Note(
          source(), "the ranks have ended and the script only follows a file, so it is stopped");
      parts_.supervisor.OnScriptDone(parts_.clock.Now());
    }
  } else if (parts_.supervisor.report().script().has_exit() && !noted_background_) {
    if (const std::optional<pid_t> work = background_.Find()) {
      noted_background_ = true;
      parts_.output.Note(source(),
                         absl::StrCat("the script has ended, and the job waits for process ", *work,
                                      ", ", Quoted(ProgramOf(*work)), ", which it left running"));
    }
  }
  if (scans_ == 0) ScanForEscapes(std::nullopt);
}

void ScriptHost::ScanForEscapes(std::optional<Client> asker) {
  if (scans_ == kMostScans) {
    if (asker) parts_.socket.ReplyDone(*asker);
    return;
  }
  ++scans_;
  parts_.scan(
      [ranks = LiveRanks(), mounts = JobMounts()] { return FindEscapedWorkers(ranks, mounts); },
      [this, asker](const std::vector<EscapedWorker>& workers) {
        --scans_;
        for (const EscapedWorker& worker : workers) {
          if (!running() || !escaped_.insert(worker.pid).second) continue;
          const std::string why = "a launcher escaped the hook: " + worker.why;
          parts_.supervisor.SetWhyEscaped(why);
          parts_.supervisor.AddWarning(why + "; its workers are not ranks");
          if (!worker.world) continue;
          parts_.supervisor.AddJoining(v1::JoinedWorld::ESCAPED_WORKERS, *worker.world);
        }
        if (asker) parts_.socket.ReplyDone(*asker);
      });
}

std::string ScriptHost::JobMounts() const {
  return inheritance_.container ? inheritance_.container->mounts_name()
                                : NamespaceOf(getpid(), "mnt");
}

std::set<pid_t> ScriptHost::LiveRanks() const {
  std::set<pid_t> pids;
  for (const v1::RankReport& rank : parts_.supervisor.report().ranks()) {
    if (!rank.has_exit()) pids.insert(rank.pid());
  }
  return pids;
}

}  // namespace muster
