#include <cstdlib>
#include <set>

#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "common/os/account.h"
#include "common/os/files.h"
#include "ctl/client/client.h"
#include "ctl/client/config_file.h"
#include "ctl/commands/commands.h"
#include "ctl/up/local_cluster.h"
#include "ctl/up/remote_cluster.h"
#include "ctl/up/slurm_hosts.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

struct Options {
  size_t local_count = 0;
  bool slurm = false;
  bool dry_run = false;
  std::string folder;
  RemoteSettings remote;
};

// Each config file has its own state folder, so that several clusters can be up at once.
std::string DefaultFolder() {
  if (!absl::NullSafeStringView(std::getenv("MUSTER_CONFIG")).empty()) {
    return ConfigPath() + ".cluster";
  }
  return HomeFolder() + "/.local/state/muster/cluster";
}

// The folder of the cluster that is up, or "".
absl::StatusOr<std::string> FindEarlier() {
  const absl::StatusOr<std::string> text = ReadFile(ConfigPath());
  if (text.ok() ? text->empty() : absl::IsNotFound(text.status())) return "";
  RETURN_IF_ERROR(text.status());
  const absl::StatusOr<ClientConfig> config = ReadClientConfig(ConfigPath());
  if (!config.ok() || config->started_in.empty()) {
    return Refused(ConfigPath(),
                   " is another cluster's config; to keep both, set $MUSTER_CONFIG to a new file");
  }
  RETURN_IF_ERROR(CheckNotUpElsewhere(*config));
  return PathExists(config->started_in) ? config->started_in : "";
}

absl::Status StartLocal(ClusterFolder& folder, const Options& options) {
  std::vector<LocalHost> hosts = NumberedHosts(options.local_count);
  if (options.remote.devices) {
    for (LocalHost& host : hosts) host.devices = SplitList(*options.remote.devices);
  } else {
    ASSIGN_OR_RETURN(const std::vector<std::string> gpus, FindLocalGpus());
    ShareGpus(gpus, hosts);
  }
  ASSIGN_OR_RETURN(const ClientConfig config, StartLocalCluster(folder, hosts));
  return SaveConfig(config);
}

ExitStatus Start(ClusterFolder& folder, const Options& options) {
  std::vector<std::string> failed;
  if (options.local_count > 0) {
    RETURN_IF_ERROR(StartLocal(folder, options));
  } else {
    ASSIGN_OR_RETURN(failed, StartRemoteCluster(folder, options.remote));
  }
  ASSIGN_OR_RETURN(Client client, Client::Open());
  ASSIGN_OR_RETURN(const v1::HostList list, client.Call(rpc::kListHosts, v1::ListHostsRequest()));
  size_t hosts = 0;
  size_t gpus = 0;
  for (const v1::HostStatus& host : list.hosts()) {
    hosts += host.connected() ? 1 : 0;
    gpus += host.connected() ? host.gpus_size() : 0;
  }
  if (hosts == 0) return Refused("no host came up");
  Say("A cluster of ", Count(hosts, "host"), " with ", Count(gpus, "GPU"), " is up, in ",
      folder.path(),
      "\nSee it with 'ctl hosts', use it with 'ctl run FILE', and remove it with 'ctl down'.");
  if (failed.empty()) return 0;
  Say("It lacks ", ListSome(failed), options.slurm ? "." : "; run this command again to retry.");
  return 1;
}

absl::Status CheckChoice(const Flags& flags) {
  const auto given = [&](const char* name) { return flags.Has(name); };
  if (std::ranges::count_if(std::array{"--local", "--hostfile", "--hosts", "--slurm"}, given) !=
      1) {
    return Invalid("say where, with one of --local N, --hostfile FILE, --hosts NAMES or --slurm");
  }
  for (const char* name : {"--host-dir", "--dry-run"}) {
    if (given(name) && (given("--local") || given("--slurm"))) {
      return Invalid(name, " goes only with --hostfile or --hosts");
    }
  }
  for (const char* name : {"--listen", "--controller"}) {
    if (given(name) && given("--local")) {
      return Invalid(name, " cannot go with --local, whose cluster stays on loopback");
    }
  }
  return absl::OkStatus();
}

// A second `ctl up` adds hosts to the controller that the first one started.
absl::Status CheckSameController(const Flags& flags, const Options& options,
                                 ClusterFolder& folder) {
  ASSIGN_OR_RETURN(const Endpoint listening, ParseEndpoint(folder.record().listen(), 0));
  const Endpoint& asked = options.remote.listen;
  const bool same_address =
      asked.host == listening.host && (asked.port == 0 || asked.port == listening.port);
  if ((!flags.Has("--listen") || same_address) &&
      (options.folder.empty() || AbsolutePath(options.folder) == folder.path())) {
    return absl::OkStatus();
  }
  return Refused("a cluster is already up in ", folder.path(), ", and listens at ",
                 folder.record().listen(), "; to change either, first remove it with 'ctl down'");
}

void AddFlags(Flags& flags, Options& options) {
  RemoteSettings& remote = options.remote;
  const auto endpoint = [](const std::string& text) { return ParseListenAddress(text, 0); };
  flags.Add("--local", "N",
            Into(options.local_count,
                 [](const std::string& text) { return ParseNumber(text, 1, kMaxLocalHosts); }),
            "Start N agents on this machine");
  flags.Add("--hostfile", "FILE", Into(remote.hosts, ReadHostList),
            "Start an agent over ssh on each host in the file, which has one a line");
  flags.Add("--hosts", "NAMES", Into(remote.hosts, ParseHostList),
            "The same, for names such as ada@gpu[01-04],big");
  flags.AddSwitch("--slurm", options.slurm, "Start an agent on each node of this allocation");
  flags.Add("--devices", "IDS",
            Into(remote.devices,
                 [](const std::string& text) {
                   return absl::StatusOr<std::string>(text.empty() ? "none" : text);
                 }),
            "The GPUs that each agent declares, such as 0,1 (default: those found)");
  flags.Add("--state-dir", "DIR", Into(options.folder),
            "A new folder for the cluster's jobs and logs");
  flags.Add("--host-dir", "DIR", Into(remote.host_folder),
            "Where ssh hosts keep their files (default: ~/.local/state/muster)");
  flags.Add("--listen", "ADDRESS:PORT", Into(remote.listen, endpoint),
            "Where the controller listens (default: every address, on a free port)");
  flags.Add("--controller", "ADDRESS:PORT", Into(remote.controller, endpoint),
            "Where the hosts reach it (default: each finds a way)");
  flags.AddSwitch("--dry-run", options.dry_run, "Print the hosts as ssh gets them, and stop");
  flags.Check([&flags] { return CheckChoice(flags); });
}

}  // namespace

ExitStatus UpCommand(Flags& flags, const Arguments& arguments) {
  Options options;
  AddFlags(flags, options);
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;
  if (options.dry_run) {
    for (const ListedHost& host : options.remote.hosts) Print(host.Destination() + "\n");
    return 0;
  }
  if (options.slurm) RETURN_IF_ERROR(CheckInAllocation());

  ASSIGN_OR_RETURN(const std::string earlier, FindEarlier());
  if (!earlier.empty()) {
    ASSIGN_OR_RETURN(ClusterFolder folder, ClusterFolder::Open(earlier));
    if (!options.remote.hosts.empty() && !folder.record().ssh_hosts().empty()) {
      RETURN_IF_ERROR(CheckSameController(flags, options, folder));
      return Start(folder, options);
    }
    return Refused("a cluster is already up, or was left behind; remove it with 'ctl down'");
  }
  ASSIGN_OR_RETURN(
      ClusterFolder folder,
      ClusterFolder::Make(AbsolutePath(options.folder.empty() ? DefaultFolder() : options.folder)));
  ExitStatus status = Start(folder, options);
  if (!status.ok()) {
    RemoveCluster(folder, /*force=*/true).IgnoreError();
    RemoveConfig().IgnoreError();
  }
  return status;
}

}  // namespace muster
