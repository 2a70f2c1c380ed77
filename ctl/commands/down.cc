#include <poll.h>
#include <unistd.h>

#include <ranges>

#include "common/os/files.h"
#include "ctl/client/config_file.h"
#include "ctl/client/jobs.h"
#include "ctl/commands/commands.h"
#include "ctl/up/remote_cluster.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

absl::Status CancelAll(Client client) {
  ASSIGN_OR_RETURN(const v1::JobList active,
                   client.CallOnce(rpc::kListJobs, v1::ListJobsRequest()));
  // The latest first, so that no waiting job starts in the place of one that is cancelled.
  for (const v1::JobStatus& job : std::views::reverse(active.jobs())) {
    Say("cancelling job ", job.id(), " (", job.name(), ")");
    RETURN_IF_ERROR(client.CallOnce(rpc::kCancel, CancelOf(JobWithId(job.id()))).status());
  }
  for (const v1::JobStatus& job : active.jobs()) {
    RETURN_IF_ERROR(WaitForEnd(client, JobWithId(job.id())).status());
  }
  return absl::OkStatus();
}

absl::Status TakeDown(const std::string& path, const std::optional<ClientConfig>& config,
                      bool force) {
  if (!PathExists(path)) return absl::OkStatus();
  ASSIGN_OR_RETURN(ClusterFolder folder, ClusterFolder::Open(path));
  // With the controller dead, the ranks are still stopped below.
  if (config) CancelAll(Client(*config)).IgnoreError();
  return RemoveCluster(folder, force);
}

}  // namespace

ExitStatus DownCommand(Flags& flags, const Arguments& arguments) {
  std::string folder;
  bool force = false;
  bool when_input_ends = false;
  flags.Add("--state-dir", "DIR", Into(folder), "The cluster's folder (default: the config's)");
  flags.AddSwitch("--force", force, "Finish even if some hosts cannot be reached");
  flags.AddSwitch("--when-input-ends", when_input_ends, "");
  flags.Hide("--when-input-ends");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  if (when_input_ends) {
    pollfd hang_up{.fd = STDIN_FILENO};
    TEMP_FAILURE_RETRY(poll(&hang_up, 1, -1));
    RETURN_IF_ERROR(TakeDown(folder, std::nullopt, force));
    return 0;
  }
  if (folder.empty() && !PathExists(ConfigPath())) {
    Say("No cluster is up.");
    return 0;
  }
  const absl::StatusOr<ClientConfig> config = ReadClientConfig(ConfigPath());
  if (folder.empty()) {
    RETURN_IF_ERROR(config.status());
    folder = config->started_in;
  }
  if (folder.empty()) {
    return Refused("'ctl up' did not start the cluster in ", ConfigPath(),
                   "; stop its services instead");
  }
  folder = AbsolutePath(folder);
  const bool configured = config.ok() && config->started_in == folder;
  if (!configured && !PathExists(folder)) {
    return Refused("there is no ", folder,
                   " on this machine; name the cluster's folder, where its controller runs");
  }
  if (configured && !force) RETURN_IF_ERROR(CheckNotUpElsewhere(*config));
  RETURN_IF_ERROR(TakeDown(folder, configured ? std::optional(*config) : std::nullopt, force));
  if (configured) RETURN_IF_ERROR(RemoveConfig());
  Say("The cluster is down, and its jobs and logs are removed.");
  return 0;
}

}  // namespace muster
