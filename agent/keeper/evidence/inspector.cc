#include "agent/keeper/evidence/inspector.h"

#include <unistd.h>

#include <csignal>

#include "absl/strings/ascii.h"

#include "common/base/json.h"
#include "common/job/exit_codes.h"
#include "common/os/files.h"
#include "common/os/pidfd.h"
#include "common/os/procfs.h"

namespace muster {
namespace {

constexpr absl::Duration kPatience = absl::Seconds(10);
constexpr size_t kMaxDumpBytes = size_t{4} << 20;
// These keep an answer within the size of a message. The frames are shared among the ranks.
constexpr int kMostFrames = 10'000;
constexpr int kMostFramesOfRank = 200;
constexpr size_t kMostNameBytes = 300;
constexpr size_t kMostRounds = 4;

std::string ReadProc(pid_t pid, absl::string_view name) {
  const std::string text = ReadFile(absl::StrCat("/proc/", pid, "/", name)).value_or("");
  return std::string(absl::StripAsciiWhitespace(text));
}

std::string ActivityOf(pid_t worker) {
  const std::string wait = ReadProc(worker, "wchan");
  const bool running = ReadProcessStat(worker).state == 'R';
  const bool known = !wait.empty() && wait != "0";
  return absl::StrCat(ReadProc(worker, "comm"), running ? ", running"
                                                : known ? ", waiting in the kernel's " + wait
                                                        : ", asleep");
}

void AddFrames(const std::string& json, pid_t worker, int most, v1::RankView& view) {
  v1::SpyDump dump;
  const std::string wrapped = "{\"threads\":" + json + "}";
  if (!FromJson(wrapped, dump).ok()) return;
  if (dump.threads().empty()) return;
  const auto main = std::ranges::find_if(dump.threads(), [&](const v1::SpyDump::Thread& thread) {
    return thread.thread_name() == "MainThread" || std::cmp_equal(thread.os_thread_id(), worker);
  });
  // Python lists its threads from the newest.
  const auto& frames = (main != dump.threads().end() ? *main : *dump.threads().rbegin()).frames();
  for (int i = std::min(frames.size(), most) - 1; i >= 0; --i) {
    v1::Frame& frame = *view.add_frames();
    frame.set_file(frames[i].filename().substr(0, kMostNameBytes));
    frame.set_line(frames[i].line());
    frame.set_function(frames[i].name().substr(0, kMostNameBytes));
  }
}

std::string WhyNoFrames(int code, const Fd& errors) {
  if (code == kNotFoundExitCode) {
    return "'pip install py-spy' in the job's environment would show them";
  }
  const absl::StatusOr<std::string> said = ReadAt(errors.get(), 0, 200);
  return "py-spy said: " + (said.ok() ? said->substr(0, said->find('\n')) : "");
}

}  // namespace

v1::RankView::State StateOf(pid_t process) {
  const char state = ReadProcessStat(process).state;
  if (state == 'T' || state == 't') return v1::RankView::STOPPED;
  return state == 'D' ? v1::RankView::UNINTERRUPTIBLE : v1::RankView::ORDINARY;
}

void Inspector::AddStacks(v1::Inspection inspection, const std::vector<pid_t>& workers,
                          const v1::Account& account, const Inheritance& inheritance) {
  const auto round = rounds_.insert(rounds_.end(), {.inspection = std::move(inspection)});
  // The job's own folder may be the mount that hangs.
  const Inheritance at_root{.env = inheritance.env, .folder = "/"};
  for (int i = 0; std::cmp_less(i, workers.size()); ++i) {
    v1::RankView& view = *round->inspection.mutable_ranks(i);
    view.set_activity(ActivityOf(workers[i]));
    view.set_why_no_frames("py-spy did not answer in time");
    if (rounds_.size() > kMostRounds) continue;
    Spy spy{.worker = workers[i],
            .index = i,
            .out = MakeMemoryFile("").value_or(Fd()),
            .err = MakeMemoryFile("").value_or(Fd())};
    spy.pid =
        Spawn({.account = account,
               .inheritance = at_root,
               .argv = {"py-spy", "dump", "--nonblocking", "--json", "--pid",
                        absl::StrCat(workers[i])},
               .descriptors = {{STDOUT_FILENO, spy.out.get()}, {STDERR_FILENO, spy.err.get()}}})
            .value_or(0);
    if (spy.pid != 0) round->spies.push_back(std::move(spy));
  }
  if (round->spies.empty()) {
    Finish(round);
    return;
  }
  round->deadline = std::make_unique<Event>(loop_, [this, round] { Finish(round); });
  round->deadline->After(kPatience);
}

bool Inspector::OnChildEnded(pid_t pid, int code) {
  for (auto round = rounds_.begin(); round != rounds_.end(); ++round) {
    const auto spy = std::ranges::find(round->spies, pid, &Spy::pid);
    if (spy == round->spies.end()) continue;
    v1::RankView& view = *round->inspection.mutable_ranks(spy->index);
    const uint64_t size = std::min<uint64_t>(FileSize(spy->out.get()).value_or(0), kMaxDumpBytes);
    const int most = std::min(kMostFramesOfRank, kMostFrames / round->inspection.ranks_size());
    AddFrames(ReadAt(spy->out.get(), 0, size).value_or(""), spy->worker, most, view);
    view.set_why_no_frames(view.frames().empty() ? WhyNoFrames(code, spy->err) : "");
    // A process that only reads a file is in state D now and then.
    if (view.state() == v1::RankView::UNINTERRUPTIBLE) view.set_state(StateOf(spy->worker));
    round->spies.erase(spy);
    if (round->spies.empty()) Finish(round);
    return true;
  }
  return false;
}

void Inspector::Finish(std::list<Round>::iterator round) {
  // These processes have not been reaped, so their pids cannot have been reused.
  for (const Spy& spy : round->spies) SignalProcess(OpenProcess(spy.pid), SIGKILL);
  on_done_(round->inspection);
  rounds_.erase(round);
}

}  // namespace muster
