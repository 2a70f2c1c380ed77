#include "agent/keeper/stand_ins/rank_tasks.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "agent/keeper/stand_ins/carried_limits.h"
#include "agent/keeper/stand_ins/carried_variables.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {
namespace {

// The job's socket takes names only as UTF-8.
void AddVariables(const Environment& env, Variables& variables) {
  for (const auto& [name, value] : env) {
    if (ValidUtf8Length(name) == name.size()) AddVariable(variables, name, value);
  }
}

// Returns the Python script among the words, or else the program.
std::string ProgramOf(const v1::SessionCommand& command) {
  const auto script = std::ranges::find_if(
      command.argv(), [](const std::string& word) { return word.ends_with(".py"); });
  return Shortened(Printable(script == command.argv().end() ? command.argv(0) : *script), 200);
}

}  // namespace

RankTasks::RankTasks(EventLoop& loop, v1::SessionCommand command, Environment shared,
                     Handlers handlers, std::function<void()> on_declined)
    : command_(std::move(command)),
      shared_(std::move(shared)),
      handlers_(std::move(handlers)),
      on_declined_(std::move(on_declined)),
      readable_(loop, [this] {
        if (const absl::Status status = Receive(); !status.ok()) End(status);
      }) {}

absl::Status RankTasks::Start() {
  ASSIGN_OR_RETURN(keeper_, KeeperConnection::Open(ValueOf(shared_, "MUSTER_HOOK")));
  v1::JobRequest request;
  v1::LaunchWish& wish = *request.mutable_want();
  wish.set_launcher("srun");
  wish.set_program(ProgramOf(command_));
  wish.set_tasks(true);
  wish.set_hosts(command_.step().hosts_of_ranks());
  wish.set_ranks_per_host(command_.tasks_size());
  readable_.WhenReadable(keeper_->fd());
  return keeper_->Send(request);
}

void RankTasks::Signal(int signal) {
  if (!keeper_) return;
  if (started_) {
    v1::JobRequest request;
    request.set_signal(signal);
    // The next read shows that the keeper has gone.
    keeper_->Send(request).IgnoreError();
    return;
  }
  // Tasks that had only just started would have died of it.
  for (int task = 0; task < command_.tasks_size(); ++task) handlers_.on_exit(task, 0, signal);
  End(absl::OkStatus());
}

void RankTasks::PauseOutput(bool paused) {
  if (paused) {
    readable_.Cancel();
  } else if (keeper_ && !readable_.pending()) {
    readable_.WhenReadable(keeper_->fd());
  }
}

absl::Status RankTasks::Receive() {
  if (keeper_) RETURN_IF_ERROR(keeper_->Read());
  while (keeper_) {
    ASSIGN_OR_RETURN(const std::optional<v1::JobReply> reply, keeper_->Next());
    if (!reply) break;
    RETURN_IF_ERROR(Handle(*reply));
  }
  return absl::OkStatus();
}

absl::Status RankTasks::Handle(const v1::JobReply& reply) {
  if (reply.has_bound()) return StartRanks();
  if (reply.has_declined()) {
    readable_.Cancel();
    keeper_.reset();
    on_declined_();
  } else if (reply.has_output()) {
    v1::TaskOutput output;
    output.set_stream(reply.output().stream());
    output.set_data(reply.output().data());
    output.set_logged(true);
    handlers_.on_output(std::move(output));
  } else if (reply.has_ended()) {
    // If the tasks made way for a launcher's workers, there may be more exits than tasks.
    const auto last = static_cast<uint32_t>(command_.tasks_size() - 1);
    uint32_t rank = 0;
    for (const v1::RankExit& exit : reply.ended().exits()) {
      handlers_.on_exit(std::min(rank++, last), exit.code(), exit.signal());
    }
    End(absl::OkStatus());
  }
  return absl::OkStatus();
}

absl::Status RankTasks::StartRanks() {
  v1::JobRequest request;
  v1::StartRanks& start = *request.mutable_start();
  shared_["PWD"] = command_.folder();
  AddVariables(shared_, *start.mutable_env());
  for (int task = 0; task < command_.tasks_size(); ++task) {
    v1::StartRanks::Rank& rank = *start.add_ranks();
    *rank.mutable_argv() = command_.argv();
    AddVariables(TaskVariables(shared_, command_, task), *rank.mutable_env());
  }
  start.set_folder(command_.folder());
  start.set_umask(command_.umask());
  if (command_.returns_stdout()) start.add_copied_streams(STDOUT_FILENO);
  if (command_.returns_stderr()) start.add_copied_streams(STDERR_FILENO);
  *start.mutable_limits() = OwnLimits();
  started_ = true;
  return keeper_ ? keeper_->Send(request) : absl::OkStatus();
}

void RankTasks::End(const absl::Status& status) {
  readable_.Cancel();
  keeper_.reset();
  handlers_.on_end(status);
}

}  // namespace muster
