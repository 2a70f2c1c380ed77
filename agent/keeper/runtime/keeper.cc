#include "agent/keeper/runtime/keeper.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <utility>

#include "agent/keeper/process/process_tree.h"
#include "common/base/status.h"
#include "common/base/times.h"
#include "common/os/signals.h"

namespace muster {
namespace {

using Report = v1::AttemptReport;

// Longer than the controller waits for a failure's cause to show.
constexpr absl::Duration kWaitForOrder = absl::Seconds(3);
// Lets what the ranks started end by itself once they are gone.
constexpr absl::Duration kWaitForStragglers = absl::Milliseconds(250);
// After a success nothing is urgent, so a slow filter of the output gets longer than the grace.
constexpr absl::Duration kFilterGraceAfterSuccess = absl::Minutes(1);
constexpr absl::Duration kTimeToUndoUnpacking = absl::Seconds(10);
// Of each kind, among all the ranks, so that a report stays well within the size of a message.
constexpr size_t kEvidenceBytes = size_t{2} << 20;

}  // namespace

Keeper::Keeper(EventLoop& loop, const AttemptFolder& folder, Fd listener, v1::Plan plan,
               Inheritance inheritance, Cgroup cgroup)
    : loop_(loop),
      folder_(folder),
      cgroup_(std::move(cgroup)),
      plan_(std::move(plan)),
      host_source_(HostSource(plan_.machine_rank())),
      signals_(loop, {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGXFSZ},
               [this](int signal) { OnSignal(signal); }),
      agent_(
          loop, std::move(listener), report_, [this](const v1::Order& order) { OnOrder(order); },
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
      preparation_(loop, plan_, std::move(inheritance), output_,
                   {.want_upload = [this] { agent_.AskForUpload(&plan_.upload()); },
                    .done = [this](const std::optional<v1::Fault>& fault) { OnPrepared(fault); }}),
      oom_watch_(loop, clock_),
      usage_meter_(loop, clock_, [this] { MeasureUsage(); }),
      inspector_(loop, [this](const v1::Inspection& inspection) { agent_.Answer(inspection); }),
      teardown_(loop, cgroup_,
                {.on_stuck =
                     [this](const std::vector<pid_t>& stuck) {
                       report_.mutable_survivors()->Assign(stuck.begin(), stuck.end());
                       agent_.AnnounceReport();
                     },
                 .on_filter_cut =
                     [this](pid_t filter) {
                       output_.NoteCut(PipeOf(filter, STDOUT_FILENO));
                       output_.NoteCut(PipeOf(filter, STDERR_FILENO));
                     }}),
      errands_(loop, [this] { Settle(); }),
      time_to_stop_(loop, [this] { OnTimeToStop(); }) {
  for (const std::string& note : plan_.notes()) output_.Note(host_source_, note);
  preparation_.Start();
  if (!plan_.dump_prefix().empty()) {
    errands_.Run([this] { return DumpFolder::Make(plan_.dump_prefix(), plan_.account()); },
                 [this](std::shared_ptr<const DumpFolder> made) { dumps_ = std::move(made); });
  }
  Settle();
}

void Keeper::OnOrder(const v1::Order& order) {
  if (order.has_start() && report_.phase() == Report::PREPARED) {
    if (const absl::Status started = StartRanks(); !started.ok()) FailHost(started.message());
  }
  if (order.has_upload_fetched()) TakeUpload(order.upload_fetched());
  if (order.has_inspect()) Inspect(order.inspect());
  if (order.has_note() && report_.phase() < Report::FINISHED) {
    output_.Note(host_source_, order.note());
  }
  if (order.has_stop()) Stop(FromProto(order.stop().grace()), FromProto(order.stop().grace()));
  if (order.has_signal()) {
    user_signals_.insert(order.signal().signal());
    for (const auto& [pid, index] : live_ranks_) SignalDescendant(pid, order.signal().signal());
  }
  Settle();
}

void Keeper::OnSignal(int signal) {
  if ((signal == SIGTERM || signal == SIGINT) && report_.phase() < Report::STOPPING) {
    FailHost(absl::StrCat("muster-keeper was sent ", SignalName(signal),
                          "; the host may be shutting down"));
  }
  Settle();
}

void Keeper::OnTimeToStop() {
  const absl::Duration grace = FromProto(plan_.failure_grace());
  const bool failed = std::ranges::any_of(report_.ranks(), [](const v1::RankReport& rank) {
    return rank.exit().code() != 0 || rank.exit().signal() != 0;
  });
  Stop(grace, failed ? grace : std::max(grace, kFilterGraceAfterSuccess));
  Settle();
}

void Keeper::OnPrepared(const std::optional<v1::Fault>& fault) {
  fault ? Fail(*fault) : Advance(Report::PREPARED);
  // A timeout comes by no other event.
  loop_.Post([this] { Settle(); });
}

void Keeper::TakeUpload(const v1::UploadFetched& fetched) {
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

absl::Status Keeper::StartRanks() {
  Advance(Report::RUNNING);
  last_change_ = clock_.Now();
  oom_watch_.Start(cgroup_);
  usage_meter_.Start();
  if (dumps_) report_.set_dump_folder(dumps_->path());
  std::deque<Inheritance> inheritances;
  std::vector<Fd> files;
  std::vector<SpawnRequest> requests;
  const v1::RankLaunch& launch = plan_.launch();
  const Inheritance of_launch = preparation_.InheritanceOf(launch);
  for (const v1::RankPlan& rank : launch.ranks()) {
    const auto source = static_cast<int32_t>(rank.rank());
    std::map<int, int> descriptors;
    for (const auto& [number, stream] : {std::pair(STDOUT_FILENO, v1::LogChunk::STDOUT),
                                         std::pair(STDERR_FILENO, v1::LogChunk::STDERR)}) {
      ASSIGN_OR_RETURN(files.emplace_back(), output_.AddPipe(source, stream));
      descriptors[number] = files.back().get();
    }
    if (!plan_.input().empty()) {
      ASSIGN_OR_RETURN(files.emplace_back(), MakeMemoryFile(plan_.input()));
      descriptors[STDIN_FILENO] = files.back().get();
    }
    Inheritance& inheritance = inheritances.emplace_back(of_launch);
    Apply(rank.env(), inheritance.env);
    const auto& argv = rank.argv().empty() ? launch.argv() : rank.argv();
    if (dumps_) dumps_->AddVariables(rank.rank(), inheritance.env);
    requests.push_back({.account = plan_.account(),
                        .inheritance = inheritance,
                        .argv = {argv.begin(), argv.end()},
                        .descriptors = std::move(descriptors)});
  }
  std::vector<pid_t> pids;
  absl::Status spawned = SpawnAll(requests, pids);
  for (const pid_t pid : pids) {
    const int index = live_ranks_[pid] = report_.ranks_size();
    v1::RankReport& started = *report_.add_ranks();
    started.set_rank(launch.ranks(index).rank());
    started.set_pid(pid);
  }
  return spawned;
}

void Keeper::OnRankEnded(v1::RankReport& rank, int code, int signal) {
  v1::RankExit& exit = *rank.mutable_exit();
  exit.set_code(code);
  exit.set_signal(signal);
  exit.set_stop_reason(StopReasonOf(signal));
  *exit.mutable_time() = ToProto(absl::Now());
  last_change_ = clock_.Now();
  // Those that Muster stopped are reported together, at the end.
  if (exit.stop_reason() == v1::RankExit::STOP_SIGNAL || exit.stop_reason() == v1::RankExit::KILL)
    return;
  report_changed_ = true;
  if (code != 0 || signal != 0) {
    AddEvidence(rank);
    if (!time_to_stop_.pending()) time_to_stop_.After(kWaitForOrder);
  }
  if (live_ranks_.empty()) time_to_stop_.After(kWaitForStragglers);
}

void Keeper::AddEvidence(v1::RankReport& rank) {
  v1::RankExit& exit = *rank.mutable_exit();
  const Tail& tail = output_.TailOf(static_cast<int32_t>(rank.rank()));
  exit.set_last_output(Shorten(tail.Text()));
  *exit.mutable_quiet_for() = ToProto(tail.QuietFor(clock_.Now()));
  if (dumps_) {
    errands_.Run(
        [dumps = dumps_, number = rank.rank()] { return dumps->ReadError(number); },
        [this, &exit](std::string error) { exit.set_recorded_error(Shorten(std::move(error))); });
  }
  if (auto kill = oom_watch_.Find(rank.pid(), plan_.account().uid())) {
    *exit.mutable_oom_kill() = *std::move(kill);
  }
}

std::string Keeper::Shorten(std::string output) const {
  output.erase(
      0, output.size() - std::min(output.size(), kEvidenceBytes / plan_.launch().ranks_size()));
  return output;
}

void Keeper::MeasureUsage() {
  v1::Usage usage;
  for (const v1::RankReport& rank : report_.ranks()) {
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

void Keeper::Inspect(const v1::InspectOrder& order) {
  v1::Inspection inspection;
  inspection.set_request_id(order.request_id());
  std::vector<pid_t> workers;
  for (const v1::RankReport& rank : report_.ranks()) {
    if (!order.stacks() || rank.has_exit()) continue;
    workers.push_back(WorkerOf(rank.pid()));
    *inspection.add_ranks() = View(workers.back(), rank.rank());
  }
  *inspection.mutable_quiet_for() =
      ToProto(clock_.Now() - std::max(output_.last_write(), last_change_));
  // What is started now would only be stopped with the ranks.
  if (teardown_.begun()) workers.clear();
  inspector_.AddStacks(std::move(inspection), workers, plan_.account(),
                       preparation_.InheritanceOf(v1::RankLaunch()));
}

v1::RankView Keeper::View(pid_t worker, uint32_t rank) {
  v1::RankView view;
  view.set_rank(rank);
  view.set_state(StateOf(worker));
  if (const Tail& tail = output_.TailOf(static_cast<int32_t>(rank)); tail.HasTraceback()) {
    view.set_last_output(Shorten(tail.Text()));
    *view.mutable_quiet_for() = ToProto(tail.QuietFor(clock_.Now()));
  }
  return view;
}

v1::RankExit::StopReason Keeper::StopReasonOf(int signal) const {
  if (signal == SIGKILL && teardown_.killing()) return v1::RankExit::KILL;
  // A large process takes a while to die, so another's SIGKILL can show after the stop has begun.
  const bool foreign_kill = signal == SIGKILL && plan_.stop_signal() != SIGKILL;
  if (teardown_.begun() && !foreign_kill) return v1::RankExit::STOP_SIGNAL;
  return user_signals_.contains(signal) ? v1::RankExit::USER_SIGNAL : v1::RankExit::NONE;
}

bool Keeper::Reap() {
  while (true) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    if (pid <= 0) return pid == 0;
    const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
    const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (const auto rank = live_ranks_.extract(pid)) {
      OnRankEnded(*report_.mutable_ranks(rank.mapped()), code, signal);
    } else if (preparation_.OnChildEnded(pid, code, signal) || inspector_.OnChildEnded(pid, code)) {
      continue;
    } else if (signal == SIGKILL && teardown_.killing()) {
      report_.set_killed_leftovers(true);
    }
  }
}

void Keeper::Fail(const v1::Fault& fault) {
  *report_.mutable_fault() = fault;
  preparation_.Abandon();
  Advance(Report::STOPPING);
  const absl::Duration grace = FromProto(plan_.failure_grace());
  BeginTeardown(grace, grace);
}

void Keeper::FailHost(absl::string_view message) { Fail(MakeFault(v1::Fault::HOST, message)); }

void Keeper::Stop(absl::Duration grace, absl::Duration filter_grace) {
  if (report_.phase() == Report::FINISHED) return;
  // The controller knows, or will at the end: this alone is not worth a report.
  report_.set_phase(Report::STOPPING);
  preparation_.Abandon();
  Reap();  // Those already dead were not stopped.
  if (!teardown_.begun() && !report_.ranks().empty()) LookAtRanks();
  BeginTeardown(grace, filter_grace);
}

void Keeper::BeginTeardown(absl::Duration grace, absl::Duration filter_grace) {
  // Nothing of the job's own runs yet, and SIGKILL would leave half of its folder behind.
  if (preparation_.unpacking()) grace = filter_grace = std::max(grace, kTimeToUndoUnpacking);
  teardown_.Begin(preparation_.unpacking() ? SIGTERM : plan_.stop_signal(), grace, filter_grace);
}

// Just before the stop: notes the ranks that look odd, and tells workers from filters.
void Keeper::LookAtRanks() {
  absl::flat_hash_set<pid_t> workers;
  for (const auto& [pid, index] : live_ranks_) {
    v1::RankReport& rank = *report_.mutable_ranks(index);
    const std::vector<pid_t> path = PathToWorker(pid);
    workers.insert(path.begin(), path.end());
    const v1::RankView view = View(path.back(), rank.rank());
    if (view.state() != v1::RankView::ORDINARY || !view.last_output().empty()) {
      *rank.mutable_before_stop() = view;
    }
  }
  teardown_.SpareFilters(std::move(workers));
}

void Keeper::Advance(Report::Phase phase) {
  report_.set_phase(phase);
  report_changed_ = true;
}

void Keeper::Settle() {
  if (report_.phase() == Report::FINISHED) return;
  const bool has_children = Reap();
  if (has_children) teardown_.Continue();
  if (errands_.worth_waiting_for()) return;
  if (!has_children && report_.phase() >= Report::RUNNING && dumps_) {
    report_.clear_dump_folder();
    errands_.Run([dumps = std::exchange(
                      dumps_, nullptr)] { return dumps->RemoveIfUnused() ? "" : dumps->path(); },
                 [this](const std::string& kept) { report_.set_dump_folder(kept); });
    if (errands_.worth_waiting_for()) return;
  }
  if (!has_children && report_.phase() >= Report::RUNNING) Finish();
  if (std::exchange(report_changed_, false)) agent_.AnnounceReport();
}

void Keeper::Finish() {
  // A filter may have passed a failed rank's traceback on only after the rank had ended.
  for (v1::RankReport& rank : *report_.mutable_ranks()) {
    if (!rank.exit().has_quiet_for() || HoldsWholeTraceback(rank.exit().last_output())) continue;
    const std::string output = Shorten(output_.TailOf(static_cast<int32_t>(rank.rank())).Text());
    if (!HoldsWholeTraceback(output)) continue;
    rank.mutable_exit()->set_last_output(output);
    rank.mutable_exit()->clear_quiet_for();
  }
  Advance(Report::FINISHED);
  report_.clear_survivors();
  *report_.mutable_output_sizes() = output_.Finish();
  spool_.Finish(report_.SerializeAsString());
}

}  // namespace muster
