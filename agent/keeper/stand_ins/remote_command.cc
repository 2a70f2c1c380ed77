#include "agent/keeper/stand_ins/remote_command.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"

#include "agent/keeper/process/commands.h"
#include "common/base/status.h"
#include "common/os/signals.h"

namespace muster {
namespace {

// Returns the file's content on each of the hosts.
absl::StatusOr<Words> ReadOnHosts(const JobView& job, const std::vector<uint32_t>& hosts,
                                  const std::string& path) {
  v1::SessionCommand command = CommandOf({"/bin/cat", path});
  command.set_returns_stdout(true);
  EventLoop loop;
  Words contents(hosts.size());
  absl::Status status;
  size_t running = hosts.size();
  std::vector<std::unique_ptr<RemoteCommand>> commands;
  for (size_t i = 0; i < hosts.size(); ++i) {
    const auto on_end = [&, i](const absl::StatusOr<int>& result) {
      if (result.value_or(1) != 0) {
        status.Update(Annotate(result.ok() ? Refused("cat failed") : result.status(),
                               "cannot read ", path, " on ", job.hosts[hosts[i]].name));
      }
      if (--running == 0) loop.Stop();
    };
    const auto on_output = [&, i](const v1::TaskOutput& output) { contents[i] += output.data(); };
    ASSIGN_OR_RETURN(commands.emplace_back(),
                     RemoteCommand::Start(loop, job, hosts[i], command,
                                          {.on_output = on_output, .on_end = on_end}));
  }
  loop.Run();
  RETURN_IF_ERROR(status);
  return contents;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RemoteCommand>> RemoteCommand::Start(EventLoop& loop,
                                                                    const JobView& job,
                                                                    uint32_t host,
                                                                    v1::SessionCommand command,
                                                                    Handlers handlers) {
  ASSIGN_OR_RETURN(KeeperConnection keeper, KeeperConnection::Open(job.hook));
  auto remote = std::make_unique<RemoteCommand>(loop, std::move(keeper), host, std::move(handlers));
  command.set_hook(job.hook);
  v1::ToServer message;
  *message.mutable_run() = std::move(command);
  remote->session_.Send(message);
  return remote;
}

RemoteCommand::RemoteCommand(EventLoop& loop, KeeperConnection keeper, uint32_t host,
                             Handlers handlers)
    : handlers_(std::move(handlers)),
      session_(loop, std::move(keeper), host,
               {.on_message = [this](const std::string& message) { OnMessage(message); },
                .on_progress = [] {},
                .on_closed = [this](const absl::Status& why) { End(why); }}) {}

void RemoteCommand::SendInput(const std::string& data) {
  v1::ToServer message;
  if (data.empty()) {
    message.set_end_of_input(true);
  } else {
    message.set_input(data);
  }
  untaken_input_ += data.size();
  session_.Send(message);
}

void RemoteCommand::Signal(int signal) {
  v1::ToServer message;
  message.set_signal(signal);
  session_.Send(message);
}

void RemoteCommand::CloseStream(uint32_t stream) {
  v1::ToServer message;
  message.set_close_stream(stream);
  session_.Send(message);
}

void RemoteCommand::OnMessage(const std::string& bytes) {
  v1::ToStandIn message;
  if (!message.ParseFromString(bytes)) {
    End(Invalid("cannot read the host's message"));
  } else if (message.has_started()) {
    if (handlers_.on_started) handlers_.on_started();
  } else if (message.has_output()) {
    if (handlers_.on_output) handlers_.on_output(message.output());
  } else if (message.has_input_taken()) {
    untaken_input_ -= std::min<size_t>(untaken_input_, message.input_taken());
    if (handlers_.on_input_taken) handlers_.on_input_taken();
  } else if (message.has_exited()) {
    status_ = std::max(status_, ShellStatus(message.exited().code(), message.exited().signal()));
    if (handlers_.on_exit) handlers_.on_exit(message.exited());
  } else if (message.has_ended()) {
    End(message.ended().empty() ? absl::StatusOr<int>(status_) : Refused(message.ended()));
  }
}

void RemoteCommand::End(const absl::StatusOr<int>& result) {
  session_.Close();
  if (handlers_.on_input_taken) handlers_.on_input_taken();
  if (handlers_.on_end) handlers_.on_end(result);
}

v1::SessionCommand CommandOf(const Words& argv) {
  v1::SessionCommand command;
  command.mutable_argv()->Assign(argv.begin(), argv.end());
  command.add_tasks();
  return command;
}

v1::SessionCommand SshCommandOf(const Words& argv) {
  v1::SessionCommand command = CommandOf(argv);
  auto& mark = *command.mutable_tasks(0)->add_env();
  mark.set_name(kThroughSshVariable);
  mark.set_value("1");
  return command;
}

absl::StatusOr<Environment> StartingVariables(const JobView& job) {
  ASSIGN_OR_RETURN(const Words contents, ReadOnHosts(job, {job.own_host}, "/proc/self/environ"));
  return ParseEnvironment(contents[0]);
}

absl::Status LearnUnknownNames(JobView& job, const Words& names) {
  const auto is_known = [&](const std::string& name) { return job.Find(name).has_value(); };
  if (std::ranges::all_of(names, is_known)) return absl::OkStatus();
  std::vector<uint32_t> all(job.hosts.size());
  std::iota(all.begin(), all.end(), 0);
  ASSIGN_OR_RETURN(const Words own_names, ReadOnHosts(job, all, "/proc/sys/kernel/hostname"));
  for (const uint32_t rank : all) {
    job.hosts[rank].machine_name = std::string(absl::StripAsciiWhitespace(own_names[rank]));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<uint32_t>> FindHosts(JobView& job, const Words& names) {
  RETURN_IF_ERROR(LearnUnknownNames(job, names));
  std::vector<uint32_t> ranks;
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(ranks.emplace_back(), job.Require(name));
  }
  return ranks;
}

}  // namespace muster
