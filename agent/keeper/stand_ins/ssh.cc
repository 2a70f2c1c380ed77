#include "agent/keeper/stand_ins/ssh.h"

#include <unistd.h>

#include "agent/keeper/stand_ins/carried_variables.h"
#include "agent/keeper/stand_ins/head_only.h"
#include "agent/keeper/stand_ins/input_pump.h"
#include "agent/keeper/stand_ins/own_streams.h"
#include "agent/keeper/stand_ins/real_program.h"
#include "agent/keeper/stand_ins/remote_command.h"
#include "agent/keeper/stand_ins/ssh_arguments.h"
#include "common/base/status.h"
#include "common/base/version.h"
#include "common/os/descriptors.h"

namespace muster {
namespace {

absl::StatusOr<int> RunOn(const JobView& job, uint32_t host, v1::SessionCommand command,
                          const std::function<void()>& on_started) {
  ASSIGN_OR_RETURN(OwnStreams streams, OwnStreams::Open(job));
  streams.AskBack(command);
  const bool has_input = command.has_input();
  EventLoop loop;
  InputPump input(loop);
  std::unique_ptr<RemoteCommand> remote;
  absl::StatusOr<int> result;
  const RemoteCommand::Handlers handlers = {
      .on_started = on_started,
      .on_output =
          [&](const v1::TaskOutput& output) {
            if (!streams.Write(output.stream(), output.data(), output.logged())) {
              remote->CloseStream(output.stream());
            }
          },
      .on_input_taken = [&] { input.Pump(); },
      .on_end =
          [&](const absl::StatusOr<int>& end) {
            result = end;
            loop.Stop();
          }};
  ASSIGN_OR_RETURN(remote, RemoteCommand::Start(loop, job, host, std::move(command), handlers));
  if (has_input) input.Add(*remote);
  input.Pump();
  loop.Run();
  RETURN_IF_ERROR(Annotate(result.status(), job.hosts[host].name));
  return result;
}

// The caller goes on only once the command has started, so a script that then ends cannot lose it.
absl::StatusOr<int> RunInBackground(const JobView& job, uint32_t host, v1::SessionCommand command) {
  ASSIGN_OR_RETURN(Pipe started, MakePipe());
  const pid_t child = fork();
  if (child < 0) return ErrnoError("cannot go into the background");
  if (child == 0) {
    setsid();
    return RunOn(job, host, std::move(command),
                 [&] { WritePatiently(started.write.get(), "!").IgnoreError(); });
  }
  started.write.Close();
  IsReadable(started.read.get(), absl::InfiniteDuration());
  // A child that fails says why itself.
  return ReadSome(started.read.get()) == "!" ? 0 : 255;
}

}  // namespace

absl::StatusOr<int> Ssh(JobView& job, const Words& arguments) {
  ASSIGN_OR_RETURN(const SshArguments ssh, ParseSshArguments(arguments));
  if (job.runs_on_every_host && !job.Find(ssh.host)) {
    ASSIGN_OR_RETURN(const std::string real, FindRealProgram(job, "ssh"));
    return BecomeProgram(real, arguments, job.env);
  }
  if (ssh.wants_version) {
    Complain("ssh", absl::StrCat("the stand-in of Muster ", Version()));
    return 0;
  }
  if (ssh.host.empty()) return Invalid("name a host, as in: ssh HOST COMMAND");
  ASSIGN_OR_RETURN(const std::vector<uint32_t> hosts, FindHosts(job, {ssh.host}));
  if (hosts[0] != job.own_host) RETURN_IF_ERROR(RequireHead(job, "ssh to another of its hosts"));
  RETURN_IF_ERROR(ssh.refusal);
  RETURN_IF_ERROR(job.CheckUser(ssh.user));

  v1::SessionCommand command = SshCommandOf(
      ssh.command.empty() ? Words{"/bin/bash"} : Words{"/bin/bash", "-c", ssh.command});
  command.set_has_input(!ssh.without_input && HasInput());
  if (job.env.erase(kSshCarriesVariables) > 0) {
    ASSIGN_OR_RETURN(const Environment start, StartingVariables(job));
    *command.mutable_changes() = ChangesBetween(job, start, job.env);
  }
  if (ssh.in_background) return RunInBackground(job, hosts[0], std::move(command));
  return RunOn(job, hosts[0], std::move(command), nullptr);
}

}  // namespace muster
