// ctl: submits, follows and controls jobs.
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>
#include <thread>

#include "absl/strings/str_format.h"
#include "openssl/ssl.h"

#include "common/exit_codes.h"
#include "common/rpc/client.h"
#include "common/text.h"
#include "common/tuning.h"
#include "common/version.h"
#include "ctl/commands/commands.h"
#include "ctl/terminal.h"

namespace muster {
namespace {

struct Command {
  const char* name;
  const char* summary;
  ExitStatus (*run)(Flags&, const Arguments&);
  bool exits_as_job = false;
};

constexpr auto kCommands = std::to_array<Command>({
    {"submit", "Queue a job, and print its id", SubmitCommand},
    {"run", "Submit a job, stream its output, and exit as it did", RunCommand, true},
    {"logs", "Show a job's output", LogsCommand},
    {"status", "Show how a job stands, or why it ended", StatusCommand},
    {"jobs", "List the active jobs and the latest ended ones", JobsCommand},
    {"hosts", "List the hosts and their GPUs", HostsCommand},
    {"wait", "Wait for a job to end, and exit as it did", WaitCommand, true},
    {"cancel", "Stop a job, and return once its ranks are gone", CancelCommand},
    {"signal", "Send a signal to every rank of a job", SignalCommand},
    {"stacks", "Show where each rank of a running job is", StacksCommand},
    {"dashboard", "Open the web page, signed in", DashboardCommand},
    {"check", "Check the hosts, or a job's hosts and environment", CheckCommand},
    {"drain", "Keep new jobs off hosts", DrainCommand},
    {"undrain", "Let new jobs onto drained hosts", UndrainCommand},
    {"up", "Start a cluster: here, over ssh, or in a Slurm allocation", UpCommand},
    {"down", "Stop and remove a cluster that 'ctl up' started", DownCommand},
    {"remove", "Take a host that is gone off the list, and free its name", RemoveCommand},
    {"token", "Create, list or revoke users' tokens", TokenCommand},
});

// Not listed.
constexpr Command kJoin = {"join", "Start this host's agent, for 'ctl up'", JoinCommand};

std::string Usage() {
  std::string usage =
      "Runs training jobs on a Muster cluster.\nUsage: ctl COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Command& command : kCommands) {
    absl::StrAppendFormat(&usage, "  %-11s%s\n", command.name, command.summary);
  }
  return usage +
         "\n'ctl COMMAND --help' lists a command's options. The cluster is the one in\n"
         "$MUSTER_CONFIG, else in ~/.config/muster/config.yaml. To try a job without one:\n"
         "  ctl run --local job.yaml\n";
}

// gRPC's threads inherit this mask, so an interrupt can only go to a thread that ctl chose.
void StartGrpc() {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  // OpenSSL takes some milliseconds to set itself up, which can pass while the job file is read.
  std::thread([] { SSL_CTX_free(SSL_CTX_new(TLS_client_method())); }).detach();
  rpc::InitClients();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

int Dispatch(const Command& command, const Arguments& arguments) {
  StartGrpc();
  Flags flags(absl::StrCat("ctl ", command.name), absl::StrCat(command.summary, "."));
  const ExitStatus status = command.run(flags, arguments);
  if (status.ok()) return *status;
  Say(Painter(STDERR_FILENO)(Style::kRed, "ctl:"), " ", Printable(status.status().message()));
  if (command.exits_as_job) return kMusterExitCode;
  return absl::IsInvalidArgument(status.status()) ? kUsageExitCode : 1;
}

int Main(Arguments arguments) {
  if (arguments.empty()) {
    PrintToStderr(Usage());
    return kUsageExitCode;
  }
  if (arguments[0] == "help" && arguments.size() > 1) arguments = {arguments[1], "--help"};
  const std::string name = arguments[0];
  if (name == "help" || name == "--help" || name == "-h") {
    Print(Usage());
    return 0;
  }
  if (name == "version" || name == "--version") {
    Print(absl::StrCat("ctl ", Version(), "\n"));
    return 0;
  }
  if (name == kJoin.name) return Dispatch(kJoin, {arguments.begin() + 1, arguments.end()});
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    if (name == command.name) return Dispatch(command, {arguments.begin() + 1, arguments.end()});
    names.emplace_back(command.name);
  }
  Say("ctl: unknown command ", Quoted(name), DidYouMean(name, names), "\nSee 'ctl --help'.");
  return kUsageExitCode;
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  muster::TuneLibraries();
  const int exit_code = muster::Main({argv + 1, argv + argc});
  std::cout.flush();
  // gRPC's threads are still running, and winding them down would only take time.
  _exit(exit_code);
}
