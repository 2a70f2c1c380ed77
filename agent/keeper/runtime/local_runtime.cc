#include "agent/keeper/runtime/local_runtime.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"

#include "agent/keeper/checkpoints/resumption.h"
#include "agent/keeper/process/commands.h"
#include "agent/keeper/process/process_tree.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/job_spec.h"
#include "common/os/files.h"
#include "common/os/signals.h"

namespace muster {
namespace {

// The ranks share this many bytes for each kind of evidence, so that a report fits in a message.
constexpr size_t kEvidenceBytes = size_t{2} << 20;

// Stopped ranks die together, and every wake searches /proc for what they left. Taking their exits
// in one go leaves the cores to the ranks that are still dying.
constexpr absl::Duration kGatherExits = absl::Milliseconds(3);

}  // namespace

LocalRuntime::LocalRuntime(EventLoop& loop, const AttemptFolder& folder, Fd listener, v1::Plan plan,
                           Inheritance inheritance, Cgroup cgroup, Standbys standbys)
    : loop_(loop),
      folder_(folder),
      cgroup_(std::move(cgroup)),
      plan_(std::move(plan)),
      supervisor_(*this, plan_, clock_.Now(), &script_, &services_),
      signals_(loop, {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGXFSZ},
               [this](int signal) { OnSignal(signal); }),
      agent_(
          loop, std::move(listener), supervisor_.report(),
          [this](const v1::Order& order) { OnOrder(order); },
          [this] {
            if (spool_finished_) loop_.Stop();
          }),
      spool_(folder, plan_.spool_limit_bytes(),
             {.on_progress =
                  [this] {
                    loop_.Post([this] {
                      output_.OnSpoolProgress();
                      agent_.AnnounceOutput();
                    });
                  },
              .on_finished =
                  [this](bool saved) {
                    loop_.Post([this, saved] {
                      spool_finished_ = true;
                      if (saved) loop_.Stop();
                      agent_.AnnounceOutput();
                    });
                  }}),
      output_(loop, clock_, spool_),
      preparation_(
          loop, plan_, std::move(inheritance), standbys.TakeContainer(plan_.container()), output_,
          {.want_upload = [this] { agent_.AskForUpload(&plan_.upload()); },
           .done = [this](const std::optional<v1::Fault>& fault) { OnPrepared(fault); },
           .container_lost =
               [this](const v1::Fault& fault) { supervisor_.OnHostFault(fault, clock_.Now()); }}),
      services_(loop, clock_, plan_, output_, ServiceHandlers()),
      oom_watch_(loop, clock_),
      usage_meter_(loop, clock_, [this] { MeasureUsage(); }),
      insights_(loop, clock_, [this](const v1::Insights& insights) { agent_.Tell(insights); }),
      stack_dumps_(loop, plan_.account().uid()),
      inspector_(loop, insights_, stack_dumps_,
                 [this](const v1::Inspection& inspection) { agent_.Answer(inspection); }),
      signaller_(cgroup_, output_, services_),
      errands_(loop,
               [this] {
                 PassOnPrepared();
                 supervisor_.OnWake(clock_.Now());
               }),
      wake_(loop, [this] { supervisor_.OnWake(clock_.Now()); }),
      gathered_exits_(loop, [this] { supervisor_.OnWake(clock_.Now()); }),
      job_socket_(
          loop, plan_.account().uid(),
          {.on_request = std::bind_front(&LocalRuntime::OnJobRequest, this),
           .on_bad_request =
               [this](const absl::Status& why) {
                 Warn(absl::StrCat("a message on the job's socket was ignored: ", why.message()));
               },
           .on_closed =
               [this](Client client) {
                 insights_.OnClosed(client);
                 warm_launcher_.OnClosed(client);
                 script_.OnClosed(client);
                 LeaveBreakpoint(client);
               },
           .on_drained = [this](Client client) { script_.OnDrained(client); }}),
      script_(ScriptParts()),
      standbys_(std::move(standbys)),
      warm_launcher_(job_socket_),
      recipes_(loop, plan_,
               {.want = [this](const v1::StandbyPlan& wanted) { agent_.AskForStandbys(&wanted); },
                .share = [this](const v1::StandbyRecipes& all) { agent_.Share(all); }}) {
  for (const pid_t standby : standbys_.pids()) script_.AddBystander(standby);
  for (const std::string& note : plan_.notes()) LocalRuntime::Note(note);
  preparation_.Start();
  MakeHookFolder();
  if (!plan_.dump_prefix().empty()) {
    errands_.Run([this] { return DumpFolder::Make(plan_.dump_prefix(), plan_.account()); },
                 [this](std::shared_ptr<const DumpFolder> made) { dumps_ = std::move(made); });
  }
}

Services::Handlers LocalRuntime::ServiceHandlers() {
  return {
      .inheritance_of = std::bind_front(&Preparation::InheritanceOf, &preparation_),
      .on_started =
          [this](pid_t pid) {
            script_.AddService(pid);
            supervisor_.AddService(pid);
          },
      .on_ready = [this](int index) { supervisor_.OnServiceReady(index, clock_.Now()); },
      .on_fault = [this](const v1::Fault& fault) { supervisor_.OnPrepared(fault, clock_.Now()); },
      .add_oom_kill = std::bind_front(&LocalRuntime::AddOomKill, this)};
}

void LocalRuntime::AbandonPreparation() {
  preparation_.Abandon();
  services_.StopProbing();
}

void LocalRuntime::OnOrder(const v1::Order& order) {
  if (order.has_upload_fetched()) TakeUpload(order.upload_fetched());
  if (order.has_relay()) script_.OnRelay(order.relay());
  if (order.has_visit()) {
    visits_.OnPacket(order.visit());
    return;
  }
  if (supervisor_.report().phase() == v1::AttemptReport::PREPARED) {
    if (order.has_start()) TakeCheckpoint(order.start().checkpoint());
    if (order.has_recipes() && plan_.standbys_for() != 0) recipes_.Adopt(order.recipes());
  }
  supervisor_.OnOrder(order, clock_.Now());
}

void LocalRuntime::TakeCheckpoint(const std::string& path) {
  if (!plan_.has_checkpoints()) return;
  const std::string folder = preparation_.InheritanceOf(plan_.launch()).folder;
  if (path.empty()) {
    if (plan_.machine_rank() != 0) return;
    Note(Printable(absl::StrCat("no checkpoint to resume from: looked for ",
                                plan_.checkpoints().resume().from(), " from ", folder)));
    return;
  }
  // The folder may be a link, whose ".." only the file system can resolve.
  checkpoint_ = absl::StrContains(path, "..") ? std::string(std::filesystem::path(folder) / path)
                                              : AbsolutePath(path, folder);
  script_.SetVariable(kCheckpointVariable, checkpoint_);
  if (plan_.machine_rank() == 0) Note("resuming from " + Printable(checkpoint_));
}

void LocalRuntime::OnSignal(int signal) {
  if (signal == SIGTERM || signal == SIGINT) {
    supervisor_.OnTerminated(SignalName(signal), clock_.Now());
  } else if (supervisor_.report().phase() != v1::AttemptReport::STOPPING) {
    supervisor_.OnWake(clock_.Now());
  } else if (!gathered_exits_.pending()) {
    gathered_exits_.After(kGatherExits);
  }
}

void LocalRuntime::OnPrepared(const std::optional<v1::Fault>& fault) {
  // The preparation usually ends within Reap, which must not call the supervisor back.
  loop_.Post([this, fault] {
    prepared_ = !fault;
    fault ? supervisor_.OnPrepared(fault, clock_.Now()) : PassOnPrepared();
  });
}

void LocalRuntime::TakeUpload(const v1::UploadFetched& fetched) {
  agent_.AskForUpload(nullptr);
  errands_.Run(
      [error = fetched.error(), path = folder_.upload()]() -> absl::StatusOr<Fd> {
        if (!error.empty()) return absl::UnavailableError(error);
        absl::StatusOr<Fd> archive = Open(path, O_RDONLY);
        unlink(path.c_str());
        return archive;
      },
      [this](absl::StatusOr<Fd> archive) { preparation_.OnUpload(std::move(archive)); });
}

Runtime::Started LocalRuntime::StartRanks(const v1::RankLaunch& launch) {
  Inheritance shared = preparation_.InheritanceOf(launch);
  if (const auto hook = hook_.value_or(nullptr)) hook->AddHook(shared.env);
  if (!checkpoint_.empty()) shared.env[kCheckpointVariable] = checkpoint_;
  return StartRanksWith(launch, shared, [](int) { return nullptr; }, /*are_tasks=*/false);
}

Runtime::Started LocalRuntime::StartRanksWith(const v1::RankLaunch& launch,
                                              const Inheritance& shared,
                                              const ScriptHost::CopyOf& copy_of, bool are_tasks) {
  oom_watch_.Start(cgroup_);
  usage_meter_.Start();
  joined_ranks_.clear();
  insights_.Clear();
  recipes_.OnLaunch(launch.ranks_size());
  Started started{.dump_folder = dumps_ ? dumps_->path() : ""};
  started.status = SpawnRanks(launch, shared, copy_of, are_tasks, started.pids);
  return started;
}

absl::Status LocalRuntime::SpawnRanks(const v1::RankLaunch& launch, const Inheritance& shared,
                                      const ScriptHost::CopyOf& copy_of, bool are_tasks,
                                      std::vector<pid_t>& pids) {
  const std::map<int, Fd> lines = OfferStandbys(launch);
  std::vector<Fd> files;
  std::vector<SpawnRequest> requests;
  std::map<uint32_t, Environment> own_envs;
  for (const v1::RankPlan& rank : launch.ranks()) {
    const auto source = static_cast<int32_t>(rank.rank());
    std::map<int, int> descriptors;
    for (const auto& [number, stream] : {std::pair(STDOUT_FILENO, v1::LogChunk::STDOUT),
                                         std::pair(STDERR_FILENO, v1::LogChunk::STDERR)}) {
      ASSIGN_OR_RETURN(files.emplace_back(), output_.AddPipe(source, stream, copy_of(number)));
      descriptors[number] = files.back().get();
    }
    if (!plan_.input().empty()) {
      ASSIGN_OR_RETURN(files.emplace_back(), MakeMemoryFile(plan_.input()));
      descriptors[STDIN_FILENO] = files.back().get();
    }
    Environment own_env;
    Apply(rank.env(), own_env);
    own_envs[rank.rank()] = own_env;
    if (dumps_) dumps_->AddVariables(rank.rank(), shared.env, own_env);
    if (plan_.standbys_for() != 0) own_env[kStandbyVariable] = std::string("learn");
    if (const auto line = lines.find(static_cast<int>(requests.size())); line != lines.end()) {
      own_env[kStandbyVariable] = std::string("offer");
      descriptors[kStandbyLineFd] = line->second.get();
    }
    const auto& words = rank.argv().empty() ? launch.argv() : rank.argv();
    std::vector<std::string> argv(words.begin(), words.end());
    // srun also runs other commands than the training.
    if (!are_tasks || RunsPython(argv)) {
      AddResumeArguments(plan_.checkpoints().resume(), checkpoint_, argv);
    }
    requests.push_back({.account = plan_.account(),
                        .inheritance = shared,
                        .own_env = std::move(own_env),
                        .argv = std::move(argv),
                        .descriptors = std::move(descriptors)});
  }
  absl::Status spawned = SpawnAll(requests, pids);
  visits_.OnLaunch(shared, std::move(own_envs));
  return spawned;
}

Runtime::Reaped LocalRuntime::Reap() {
  Reaped reaped;
  int status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (preparation_.OnChildEnded(pid, code, signal) || inspector_.OnChildEnded(pid, code) ||
        services_.OnChildEnded(pid, code, signal)) {
      continue;
    }
    v1::RankExit& exit = reaped.exits.emplace_back(pid, v1::RankExit()).second;
    exit.set_code(code);
    exit.set_signal(signal);
    *exit.mutable_time() = ToProto(absl::Now());
    warm_launcher_.OnChildEnded(pid, exit);
    script_.OnChildEnded(pid, exit);
    if (visits_.OnChildEnded(pid)) reaped.exits.pop_back();
  }
  reaped.children_left = pid == 0;
  return reaped;
}

bool LocalRuntime::SignalNewChildren(int signal) {
  visits_.EndAll();
  return signaller_.SignalNewChildren(signal);
}

void LocalRuntime::SignalRank(pid_t pid, int signal) { SignalDescendant(pid, signal); }

std::map<pid_t, v1::RankView> LocalRuntime::LookBeforeStop() {
  std::map<pid_t, v1::RankView> views;
  absl::flat_hash_set<pid_t> workers;
  for (const v1::RankReport& rank : supervisor_.report().ranks()) {
    if (rank.has_exit()) continue;
    const std::vector<pid_t> path = PathToWorker(rank.pid());
    workers.insert(path.begin(), path.end());
    views[rank.pid()] = View(path.back(), rank.rank());
  }
  signaller_.SpareFilters(std::move(workers));
  return views;
}

void LocalRuntime::AddEvidence(v1::RankReport& rank) {
  v1::RankExit& exit = *rank.mutable_exit();
  const Tail& tail = output_.TailOf(static_cast<int32_t>(rank.rank()));
  exit.set_last_output(Shorten(tail.Text()));
  *exit.mutable_quiet_for() = ToProto(tail.QuietFor(clock_.Now()));
  // PyTorch records an error on the way out of Python, which SIGKILL does not take.
  if (dumps_ && exit.signal() != SIGKILL) {
    errands_.Run([dumps = dumps_, number = rank.rank()] { return dumps->ReadError(number); },
                 [this, pid = rank.pid()](std::string error) {
                   supervisor_.SetRecordedError(pid, Shorten(std::move(error)));
                 });
  }
  AddOomKill(rank.pid(), exit);
}

void LocalRuntime::AddOomKill(pid_t pid, v1::RankExit& exit) {
  if (auto kill = oom_watch_.Find(pid, plan_.account().uid())) {
    *exit.mutable_oom_kill() = *std::move(kill);
  }
}

std::string LocalRuntime::Shorten(std::string output) const {
  const size_t most = kEvidenceBytes / supervisor_.report().ranks_size();
  output.erase(0, output.size() - std::min(output.size(), most));
  return output;
}

void LocalRuntime::MeasureUsage() {
  v1::Usage usage;
  for (const v1::RankReport& rank : supervisor_.report().ranks()) {
    if (rank.has_exit()) continue;
    v1::RankUse& measured = *usage.add_ranks() = usage_meter_.Measure(rank.pid());
    const Tail& tail = output_.TailOf(static_cast<int32_t>(rank.rank()));
    const absl::Time now = clock_.Now();
    measured.set_rank(rank.rank());
    measured.set_paused(StateOf(WorkerOf(rank.pid())) == v1::RankView::STOPPED);
    *measured.mutable_quiet_for() =
        ToProto(tail.empty() ? now - usage_meter_.start_time() : tail.QuietFor(now));
  }
  if (!usage.ranks().empty()) agent_.Tell(usage);
}

void LocalRuntime::Inspect(const v1::InspectOrder& order, absl::Time last_change,
                           bool take_stacks) {
  v1::Inspection inspection;
  inspection.set_request_id(order.request_id());
  std::vector<pid_t> workers;
  for (const v1::RankReport& rank : supervisor_.report().ranks()) {
    if (!order.stacks() || rank.has_exit()) continue;
    workers.push_back(WorkerOf(rank.pid()));
    *inspection.add_ranks() = View(workers.back(), rank.rank());
  }
  *inspection.mutable_quiet_for() =
      ToProto(clock_.Now() - std::max(output_.last_write(), last_change));
  if (!take_stacks) workers.clear();
  inspector_.AddStacks(std::move(inspection), workers, plan_.account(),
                       preparation_.InheritanceOf(v1::RankLaunch()));
}

v1::RankView LocalRuntime::View(pid_t worker, uint32_t rank) {
  v1::RankView view;
  view.set_rank(rank);
  view.set_state(StateOf(worker));
  const Tail& tail = output_.TailOf(static_cast<int32_t>(rank));
  view.set_last_output(Shorten(tail.Glimpse(clock_.Now())));
  if (!view.last_output().empty()) *view.mutable_quiet_for() = ToProto(tail.QuietFor(clock_.Now()));
  return view;
}

bool LocalRuntime::RemoveJobFolders() {
  job_socket_.StopListening();
  stack_dumps_.StopListening();
  for (const auto& hook :
       {std::exchange(hook_, nullptr).value_or(nullptr), standbys_.TakeHookFolder()}) {
    if (!hook) continue;
    errands_.Run(
        [hook] {
          hook->Remove();
          return true;
        },
        [](bool) {});
  }
  if (!plan_.services().empty() && !std::exchange(service_folders_removed_, true)) {
    errands_.Run(
        [this] {
          Services::RemoveFolders(plan_);
          return true;
        },
        [](bool) {});
  }
  if (!dumps_) return false;
  errands_.Run([dumps = std::exchange(
                    dumps_, nullptr)] { return dumps->RemoveIfUnused() ? "" : dumps->path(); },
               [this](const std::string& kept) { supervisor_.SetDumpFolder(kept); });
  return true;
}

void LocalRuntime::Note(const std::string& line) {
  output_.Note(HostSource(plan_.machine_rank()), line);
}

void LocalRuntime::FinishOutput(v1::AttemptReport& report) {
  // A filter may have passed a failed rank's traceback on only after the rank had ended.
  for (v1::RankReport& rank : *report.mutable_ranks()) {
    if (!rank.exit().has_quiet_for() || HoldsWholeTraceback(rank.exit().last_output())) continue;
    const std::string output = Shorten(output_.TailOf(static_cast<int32_t>(rank.rank())).Text());
    if (!HoldsWholeTraceback(output)) continue;
    rank.mutable_exit()->set_last_output(output);
    rank.mutable_exit()->clear_quiet_for();
  }
  *report.mutable_output_sizes() = output_.Finish();
}

}  // namespace muster
