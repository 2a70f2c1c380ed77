#include "controller/settings.h"

#include "common/flags.h"
#include "common/status.h"
#include "common/text.h"
#include "common/times.h"

namespace muster {
namespace {

absl::StatusOr<Endpoint> ParseListen(const std::string& text) {
  const bool port_alone = text.starts_with(':') && !text.starts_with("::");
  return ParseEndpoint(port_alone ? "[::]" + text : text, kDefaultControllerPort);
}

absl::StatusOr<uint64_t> ParseLogLimit(const std::string& text) {
  absl::StatusOr<uint64_t> bytes = ParseSize(text);
  if (bytes.ok() && *bytes < uint64_t{1} << 20) {
    return Invalid("it must be at least 1MiB; give a unit, as in 50GiB");
  }
  return bytes;
}

void AddRetentionFlags(Flags& flags, RetentionSettings& retention) {
  flags.Add("--keep-for", "DURATION", Into(retention.keep_for, ParsePeriod),
            "How long to keep an ended job and its logs (default: 90d)");
  flags.Add("--job-limit", "N",
            Into(retention.job_limit,
                 [](const std::string& text) { return ParseNumber(text, 1, UINT32_MAX); }),
            "Most ended jobs to keep; the oldest give way (default: 200000)");
  flags.Add("--log-limit", "SIZE", Into(retention.log_limit_bytes, ParseLogLimit),
            "Most disk space for logs; the oldest give way (default: 50GiB)");
}

}  // namespace

std::optional<int> ParseControllerFlags(const std::vector<std::string>& arguments,
                                        ControllerSettings& settings) {
  Flags flags("muster-controller", "Places a Muster cluster's jobs, and gathers their logs.");
  flags.Add("--state-dir", "DIR", Into(settings.state_folder),
            "Where to keep jobs, logs and keys (required)");
  flags.Add("--listen", "ADDRESS:PORT", Into(settings.listen, ParseListen),
            "Where agents and ctl connect, such as 0.0.0.0:7470 (required)");
  flags.Add("--host-timeout", "DURATION", Into(settings.host_timeout, ParsePeriod),
            "How long a host may be silent before its jobs end (default: 10s)");
  flags.Add("--hang-warning", "DURATION", Into(settings.hang_warning, ParsePeriod),
            "How long all of a job's ranks may be silent before a warning (default: 10m)");
  AddRetentionFlags(flags, settings.retention);
  bool backing_up = false;
  flags.Add(
      "--backup-to", "DIR",
      [&](const std::string& folder) {
        backing_up = true;
        settings.backup_folder = folder;
        return folder.empty() ? Invalid("name a new folder") : absl::OkStatus();
      },
      "Copy all but the logs to a new folder, and exit. The controller may be running");
  flags.AddConfigFile();
  flags.Require("--state-dir");
  flags.RequireUnless(backing_up, "--listen");
  flags.SetFooter(
      "The state folder gets join-token, for muster-agent, and admin.yaml, a config for ctl.");
  return flags.Parse(arguments);
}

}  // namespace muster
