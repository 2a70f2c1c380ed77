// muster-controller: places jobs, gathers their logs, and tears them down.
#include <sys/resource.h>

#include <optional>
#include <string>
#include <vector>

#include "common/daemon.h"
#include "common/files.h"
#include "common/flags.h"
#include "common/logging.h"
#include "common/status.h"
#include "common/version.h"
#include "controller/certificates.h"
#include "controller/first_tokens.h"
#include "controller/service/agent_service.h"
#include "controller/service/host_service.h"
#include "controller/service/job_service.h"
#include "controller/service/log_service.h"

namespace muster {
namespace {

constexpr char kStateFormat[] = "muster-controller 1";

struct Settings {
  std::string state_folder;
  Endpoint listen;
  absl::Duration host_timeout = absl::Seconds(10);
};

absl::StatusOr<absl::Duration> ParseHostTimeout(const std::string& text) {
  absl::StatusOr<absl::Duration> timeout = ParseDuration(text);
  if (timeout.ok() && *timeout < absl::Seconds(1)) return Invalid("it must be at least 1s");
  return timeout;
}

absl::StatusOr<Endpoint> ParseListen(const std::string& text) {
  const bool port_alone = text.starts_with(':') && !text.starts_with("::");
  return ParseEndpoint(port_alone ? "[::]" + text : text, kDefaultControllerPort);
}

std::optional<int> ParseFlags(const std::vector<std::string>& arguments, Settings& settings) {
  Flags flags("muster-controller", "Places a Muster cluster's jobs, and gathers their logs.");
  flags.Add("--state-dir", "DIR", Into(settings.state_folder),
            "Where to keep jobs, logs and keys (required)");
  flags.Add("--listen", "ADDRESS:PORT", Into(settings.listen, ParseListen),
            "Where agents and ctl connect, such as 0.0.0.0:7470 (required)");
  flags.Add("--host-timeout", "DURATION", Into(settings.host_timeout, ParseHostTimeout),
            "How long a host may be silent before its jobs end (default: 10s)");
  flags.AddConfigFile();
  flags.Require("--state-dir");
  flags.Require("--listen");
  flags.SetFooter(
      "The state folder gets join-token, for muster-agent, and admin.yaml, a config for ctl.");
  return flags.Parse(arguments);
}

// Each host has two connections.
void RaiseDescriptorLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

absl::Status Serve(EventLoop& loop, const Settings& settings) {
  RaiseDescriptorLimit();
  const std::string folder = AbsolutePath(settings.state_folder);
  ASSIGN_OR_RETURN(const Fd lock, ClaimStateFolder(folder, kStateFormat));
  ASSIGN_OR_RETURN(const Certificates certificates, LoadOrMakeCertificates(folder));
  ASSIGN_OR_RETURN(const FirstTokens tokens, LoadOrMakeFirstTokens(folder, certificates.ca_pem));
  ASSIGN_OR_RETURN(Database database, Database::Open(folder + "/muster.db"));
  ASSIGN_OR_RETURN(StoredState stored, database.LoadCluster());
  ASSIGN_OR_RETURN(const auto stored_credentials, database.LoadCredentials());
  RETURN_IF_ERROR(MakeFolder(folder + "/logs"));

  // Threads start here, so from here on a failure exits without unwinding.
  rpc::Server server;
  Credentials credentials(stored_credentials);
  for (const v1::CredentialRecord& record : tokens.ToRecords()) credentials.Add(record);
  const Gate gate(server, credentials);
  Journal journal(loop, std::move(database));
  Coordinator coordinator(loop, journal, settings.host_timeout, std::move(stored));
  AgentService agent_service(gate, loop, coordinator, credentials);
  JobService job_service(gate, loop, coordinator);
  LogService log_service(gate, loop, coordinator, folder + "/logs");
  RouteHostService(gate, loop, coordinator, credentials);

  const absl::StatusOr<uint16_t> port = server.Start(settings.listen, certificates.server);
  if (!port.ok()) ExitDaemon(port.status());
  const Endpoint listening{.host = settings.listen.host, .port = *port};
  if (const absl::Status written = WriteFirstTokens(folder, tokens, listening); !written.ok()) {
    ExitDaemon(written);
  }
  LogInfo("muster-controller ", kVersion, " listens on ", listening.ToString());
  NotifyServiceManager("READY=1");
  loop.Run();
  ExitDaemon(absl::InternalError("the event loop stopped"));
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  muster::Settings settings;
  if (const auto exit_code = muster::ParseFlags({argv + 1, argv + argc}, settings)) {
    return *exit_code;
  }
  muster::RunDaemon([&](muster::EventLoop& loop) { return muster::Serve(loop, settings); });
}
