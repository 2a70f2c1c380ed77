#include <cstdlib>

#include "common/account.h"
#include "common/files.h"
#include "common/text.h"
#include "ctl/client.h"
#include "ctl/commands/commands.h"
#include "ctl/local_cluster.h"
#include "ctl/terminal.h"

namespace muster {
namespace {

// Each config has its own, so that several clusters can be up at once.
std::string DefaultFolder() {
  if (!absl::NullSafeStringView(std::getenv("MUSTER_CONFIG")).empty())
    return ConfigPath() + ".cluster";
  return HomeFolder() + "/.local/state/muster/cluster";
}

absl::Status CheckConfigIsFree() {
  if (ReadFile(ConfigPath()).value_or("").empty()) return absl::OkStatus();
  const absl::StatusOr<ClientConfig> config = ReadClientConfig(ConfigPath());
  if (!config.ok() || config->started_in.empty()) {
    return Refused(ConfigPath(),
                   " is another cluster's config; to keep both, set $MUSTER_CONFIG to a new file");
  }
  if (!PathExists(config->started_in)) return absl::OkStatus();
  return Refused("a local cluster is already up; stop it with 'ctl down'");
}

}  // namespace

ExitStatus UpCommand(Flags& flags, const Arguments& arguments) {
  size_t count = 0;
  std::optional<std::vector<std::string>> devices;
  std::string folder;
  flags.Add(
      "--local", "N",
      Into(count, [](const std::string& text) { return ParseNumber(text, 1, kMaxLocalHosts); }),
      "Start a controller and N agents on this machine (required)");
  flags.Require("--local");
  flags.Add(
      "--devices", "IDS",
      Into(devices,
           [](const std::string& text) { return absl::StatusOr<Arguments>(SplitList(text)); }),
      "The GPUs that each agent declares, such as 0,1 (default: a share of those here)");
  flags.Add("--state-dir", "DIR", Into(folder), "A new folder for the cluster's jobs and logs");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  RETURN_IF_ERROR(CheckConfigIsFree());
  folder = AbsolutePath(folder.empty() ? DefaultFolder() : folder);
  std::vector<LocalHost> hosts = NumberedHosts(count);
  if (devices) {
    for (LocalHost& host : hosts) host.devices = *devices;
  } else {
    ASSIGN_OR_RETURN(const std::vector<std::string> gpus, FindLocalGpus());
    ShareGpus(gpus, hosts);
  }
  ASSIGN_OR_RETURN(const ClientConfig config, StartLocalCluster(folder, hosts));
  absl::Status saved = MakeFolder(ParentFolder(ConfigPath()));
  saved.Update(ReplaceFile(ConfigPath(), FormatClientConfig(config), Sync::kNo));
  if (!saved.ok()) {
    StopLocalCluster(folder).IgnoreError();
    return saved;
  }
  Say("A cluster of ", Count(count, "host"), " is up, in ", folder,
      "\nSee it with 'ctl hosts', use it with 'ctl run FILE', and remove it with 'ctl down'.");
  return 0;
}

}  // namespace muster
