#include "agent/keeper/runtime/teardown.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/keeper/process/process_tree.h"
#include "common/os/pidfd.h"

namespace muster {
namespace {

// Deaths drive the teardown. The timer is for orphans of a process that was not the keeper's own
// child, of which it gets no signal.
constexpr absl::Duration kRoundInterval = absl::Milliseconds(200);

bool ReadsOutputOf(pid_t reader, pid_t writer) {
  const std::string input = PipeOf(reader, STDIN_FILENO);
  return !input.empty() &&
         (input == PipeOf(writer, STDOUT_FILENO) || input == PipeOf(writer, STDERR_FILENO));
}

}  // namespace

Teardown::Teardown(EventLoop& loop, const Cgroup& cgroup, Handlers handlers)
    : cgroup_(cgroup), handlers_(std::move(handlers)), next_round_(loop, [this] { Continue(); }) {}

void Teardown::Begin(int signal, absl::Duration grace, absl::Duration filter_grace) {
  if (!begun()) signal_ = signal;
  const absl::Time now = clock_.Now();
  kill_time_ = std::min(kill_time_, now + grace);
  filter_signal_time_ = std::min(filter_signal_time_, now + filter_grace / 2);
  filter_kill_time_ = std::min(filter_kill_time_, now + filter_grace);
  Continue();
}

void Teardown::Continue() {
  if (!begun()) return;
  if (killing_) {
    Kill();
    return;
  }
  const absl::Time now = clock_.Now();
  // With no grace left, signal 0 only finds the filters.
  SignalNewChildren(now < kill_time_ || now < filter_kill_time_ ? signal_ : 0, signalled_,
                    [this](pid_t pid) { return NoteIfFilter(pid); });
  std::erase_if(filters_, [](const auto& filter) {
    return WaitForProcess(filter.second, absl::ZeroDuration());
  });
  if (now >= filter_signal_time_) CutFilters(now < filter_kill_time_ ? signal_ : 0);
  const absl::Time kill_time = filters_.empty() ? kill_time_ : filter_kill_time_;
  if (now < kill_time) {
    next_round_.After(std::min(kill_time - now, kRoundInterval));
    return;
  }
  // A shell that has become its last command leaves its filters as that program's children.
  for (const pid_t worker : workers_.value_or(absl::flat_hash_set<pid_t>())) {
    for (const pid_t child : ChildrenOf(worker)) {
      if (ReadsOutputOf(child, worker)) handlers_.on_filter_cut(child);
    }
  }
  killing_ = true;
  kill_time_ = now;
  Kill();
}

bool Teardown::NoteIfFilter(pid_t pid) {
  if (!workers_ || workers_->contains(pid) || PipeOf(pid, STDIN_FILENO).empty()) return false;
  if (!filters_.contains(pid)) filters_[pid] = OpenProcess(pid);
  return true;
}

void Teardown::CutFilters(int signal) {
  for (const auto& [pid, process] : filters_) {
    if (!signalled_.insert(pid).second) continue;
    handlers_.on_filter_cut(pid);
    SignalDescendant(pid, signal);
  }
}

void Teardown::Kill() {
  cgroup_.Kill();
  std::vector<pid_t> alive = KillDescendants();
  next_round_.After(kRoundInterval);
  if (clock_.Now() - kill_time_ > kStuckAfter && alive != stuck_) {
    stuck_ = std::move(alive);
    handlers_.on_stuck(stuck_);
  }
}

}  // namespace muster
