#include "ctl/local_cluster.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "common/files.h"
#include "common/pidfd.h"
#include "common/plan_variables.h"
#include "common/process_lock.h"
#include "common/random.h"
#include "common/start_program.h"
#include "common/status.h"

namespace muster {
namespace {

// Its presence shows that a folder is ctl's to remove.
constexpr char kMarkerFile[] = "/made-by-ctl-up";
constexpr int kStartLimitMs = 60'000;

struct Daemon {
  Fd process;
  // Where it sends what it would tell systemd.
  Fd notifications;
  std::string log;
};

absl::StatusOr<Daemon> StartDaemon(absl::string_view program, const std::string& state_folder,
                                   std::vector<std::string> arguments, Environment env) {
  Daemon daemon{.notifications = Fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)),
                .log = state_folder + ".log"};
  const std::string name = "muster-" + RandomHex(16);
  sockaddr_un address{.sun_family = AF_UNIX};
  name.copy(&address.sun_path[1], name.size());
  if (bind(daemon.notifications.get(), reinterpret_cast<sockaddr*>(&address),
           offsetof(sockaddr_un, sun_path) + 1 + name.size()) != 0) {
    return ErrnoError("cannot make a socket");
  }
  env["NOTIFY_SOCKET"] = "@" + name;
  env.erase("JOURNAL_STREAM");
  ASSIGN_OR_RETURN(const std::string path, SiblingProgram(program));
  ASSIGN_OR_RETURN(const Fd log, Open(daemon.log, O_WRONLY | O_CREAT | O_APPEND));
  arguments.insert(arguments.begin(), {path, "--state-dir", state_folder});
  ASSIGN_OR_RETURN(daemon.process, StartProgram(arguments, env, {{STDERR_FILENO, log.get()}}));
  return daemon;
}

absl::Status Await(const Daemon& daemon, absl::string_view state) {
  std::array<pollfd, 2> events = {{{.fd = daemon.notifications.get(), .events = POLLIN},
                                   {.fd = daemon.process.get(), .events = POLLIN}}};
  while (poll(events.data(), events.size(), kStartLimitMs) > 0 && events[0].revents != 0) {
    std::array<char, 256> message{};
    if (read(events[0].fd, message.data(), message.size() - 1) > 0 && message.data() == state) {
      return absl::OkStatus();
    }
  }
  return absl::InternalError(
      absl::StrCat("the local cluster did not start:\n",
                   absl::StripTrailingAsciiWhitespace(ReadFile(daemon.log).value_or(""))));
}

absl::StatusOr<ClientConfig> StartDaemons(const std::string& folder,
                                          const std::vector<LocalHost>& hosts,
                                          std::vector<Daemon>& daemons) {
  const std::string controller = folder + "/controller";
  ASSIGN_OR_RETURN(Daemon first, StartDaemon("muster-controller", controller,
                                             {"--listen", "127.0.0.1:0"}, CurrentEnvironment()));
  daemons.push_back(std::move(first));
  RETURN_IF_ERROR(Await(daemons[0], "READY=1"));
  ASSIGN_OR_RETURN(ClientConfig config, ReadClientConfig(controller + "/admin.yaml"));
  config.started_in = folder;

  RETURN_IF_ERROR(MakeFolder(folder + "/agents"));
  for (const LocalHost& host : hosts) {
    std::vector<std::string> arguments = {"--controller", config.controller.ToString(),
                                          "--token-file", controller + "/join-token",
                                          "--name",       host.name};
    const std::string devices = absl::StrJoin(host.devices, ",");
    Environment env = CurrentEnvironment();
    if (host.real_devices) {
      for (const v1::Vendor vendor : {v1::NVIDIA, v1::AMD, v1::ASCEND})
        env[VisibleDevicesVariable(vendor)] = devices;
    } else {
      arguments.insert(arguments.end(), {"--devices", devices});
    }
    if (geteuid() == 0) arguments.emplace_back("--allow-root");
    ASSIGN_OR_RETURN(Daemon agent,
                     StartDaemon("muster-agent", folder + "/agents/" + host.name, arguments, env));
    daemons.push_back(std::move(agent));
  }
  for (size_t i = 1; i < daemons.size(); ++i)
    RETURN_IF_ERROR(Await(daemons[i], "STATUS=Connected"));
  return config;
}

std::vector<std::string> Subfolders(const std::string& folder) {
  std::vector<std::string> paths = ListFolder(folder).value_or(std::vector<std::string>());
  for (std::string& path : paths) path = absl::StrCat(folder, "/", path);
  return paths;
}

absl::Status EndLockHolders(const std::vector<std::string>& folders, int signal,
                            absl::Duration limit) {
  std::vector<Fd> processes;
  for (const std::string& folder : folders) {
    processes.push_back(OpenLockHolder(folder));
    SignalProcess(processes.back(), signal);
    SignalProcess(processes.back(), SIGCONT);
  }
  for (size_t i = 0; i < folders.size(); ++i) {
    if (WaitForProcess(processes[i], limit)) continue;
    return Refused("the process that uses ", folders[i], " has not ended; try 'ctl down' again");
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<LocalHost> NumberedHosts(size_t count) {
  std::vector<LocalHost> hosts(count);
  const size_t digits = absl::StrCat(count - 1).size();
  for (size_t i = 0; i < count; ++i) hosts[i].name = absl::StrFormat("local%0*d", digits, i);
  return hosts;
}

absl::StatusOr<std::vector<std::string>> FindLocalGpus() {
  ASSIGN_OR_RETURN(const std::string agent, SiblingProgram("muster-agent"));
  ASSIGN_OR_RETURN(const Fd list, MakeMemoryFile(""));
  ASSIGN_OR_RETURN(const Fd process,
                   StartProgram({agent, "--list-devices"}, CurrentEnvironment(),
                                {{STDOUT_FILENO, list.get()}, {STDERR_FILENO, STDERR_FILENO}}));
  ReapProgram(process);
  ASSIGN_OR_RETURN(const std::string lines,
                   ReadAt(list.get(), 0, FileSize(list.get()).value_or(0)));
  std::vector<std::string> ids;
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    ids.emplace_back(line.substr(0, line.find(' ')));
  }
  return ids;
}

void ShareGpus(const std::vector<std::string>& gpus, std::vector<LocalHost>& hosts) {
  const size_t share = gpus.size() / hosts.size();
  for (size_t i = 0; i < share * hosts.size(); ++i) {
    hosts[i / share].devices.push_back(gpus[i]);
    hosts[i / share].real_devices = true;
  }
}

absl::StatusOr<ClientConfig> StartLocalCluster(const std::string& folder,
                                               const std::vector<LocalHost>& hosts) {
  RETURN_IF_ERROR(MakeFolder(folder));
  if (!Subfolders(folder).empty()) {
    return Refused(folder,
                   " is not empty; if a cluster is there, stop it with 'ctl down --state-dir ",
                   folder, "'");
  }
  RETURN_IF_ERROR(ReplaceFile(folder + kMarkerFile, "", Sync::kNo));
  std::vector<Daemon> daemons;
  absl::StatusOr<ClientConfig> config = StartDaemons(folder, hosts, daemons);
  if (config.ok()) return config;
  for (const Daemon& daemon : daemons) {
    SignalProcess(daemon.process, SIGKILL);
    ReapProgram(daemon.process);
  }
  RemoveTree(folder).IgnoreError();
  return config;
}

absl::Status StopLocalCluster(const std::string& folder) {
  if (!PathExists(folder)) return absl::OkStatus();
  if (!PathExists(folder + kMarkerFile))
    return Refused(folder, " is not a cluster that ctl started");
  // The daemons first, so that no new keeper can start.
  std::vector<std::string> daemons = Subfolders(folder + "/agents");
  daemons.push_back(folder + "/controller");
  RETURN_IF_ERROR(EndLockHolders(daemons, SIGKILL, absl::Seconds(30)));
  std::vector<std::string> keepers;
  for (const std::string& agent : daemons) {
    for (std::string& attempt : Subfolders(agent + "/attempts"))
      keepers.push_back(std::move(attempt));
  }
  RETURN_IF_ERROR(EndLockHolders(keepers, SIGTERM, absl::Minutes(2)));
  return RemoveTree(folder);
}

}  // namespace muster
