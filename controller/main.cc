// muster-controller: places jobs, gathers their logs, and tears them down.
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "common/base/logging.h"
#include "common/base/status.h"
#include "common/base/version.h"
#include "common/os/daemon.h"
#include "common/os/disk.h"
#include "common/os/fd.h"
#include "common/os/files.h"
#include "controller/backup.h"
#include "controller/certificates.h"
#include "controller/first_tokens.h"
#include "controller/monitoring/web_service.h"
#include "controller/service/agent_service.h"
#include "controller/service/host_service.h"
#include "controller/service/job_service.h"
#include "controller/service/list_service.h"
#include "controller/service/log_service.h"
#include "controller/service/stack_service.h"
#include "controller/service/token_service.h"
#include "controller/service/upload_service.h"
#include "controller/settings.h"

namespace muster {
namespace {

constexpr char kStateFormat[] = "muster-controller 1";

absl::Status Serve(EventLoop& loop, const ControllerSettings& settings) {
  RaiseDescriptorLimit();  // Each host has two connections.
  const std::string folder = AbsolutePath(settings.state_folder);
  ASSIGN_OR_RETURN(const Fd lock, ClaimStateFolder(folder, kStateFormat));
  ASSIGN_OR_RETURN(const Certificates certificates, LoadOrMakeCertificates(folder));
  ASSIGN_OR_RETURN(const FirstTokens tokens, LoadOrMakeFirstTokens(folder, certificates.ca_pem));
  ASSIGN_OR_RETURN(const Disk disk, DiskOf(folder));
  if (!disk.remote_kind.empty()) {
    LogWarning(folder, " is on ", disk.remote_kind,
               ", where SQLite's write-ahead log is unsafe, so the database uses a slower journal; "
               "it is still only as safe as that file system, so give --state-dir a local disk");
  }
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
  Coordinator coordinator(loop, journal, settings.cluster, std::move(stored));
  AgentService agent_service(gate, loop, coordinator, credentials);
  JobService job_service(gate, loop, coordinator);
  ListService list_service(gate, loop, coordinator);
  StackService stack_service(gate, loop, coordinator);
  Retention retention(loop, coordinator, folder + "/logs", settings.retention);
  LogService log_service(gate, loop, coordinator, retention, folder + "/logs");
  UploadService upload_service(gate, loop, coordinator, retention, folder + "/uploads",
                               settings.upload_quota_bytes);
  UsageService usage_service(gate, loop, coordinator);
  Metrics metrics(coordinator, usage_service, log_service.counts());
  WebService web_service(gate, loop, coordinator, credentials, metrics);
  RouteHostService(gate, loop, coordinator, credentials);
  RouteTokenService(gate, loop, coordinator, credentials);

  const absl::StatusOr<uint16_t> port = server.Start(settings.listen, certificates.server);
  if (!port.ok()) ExitDaemon(port.status());
  const Endpoint listening{.host = settings.listen.host, .port = *port};
  const Endpoint here{.host = IsWildcard(listening.host) ? "127.0.0.1" : listening.host,
                      .port = *port};
  absl::Status started = WriteFirstTokens(folder, tokens, here);
  started.Update(web_service.Start(settings.web, here, certificates.ca_pem));
  if (!started.ok()) ExitDaemon(started);
  LogInfo("muster-controller ", Version(), " listens on ", listening.ToString());
  NotifyServiceManager("READY=1");
  loop.Run();
  ExitDaemon(absl::InternalError("the event loop stopped"));
}

int RunBackUp(const ControllerSettings& settings) {
  const absl::Status done =
      BackUp(AbsolutePath(settings.state_folder), AbsolutePath(settings.backup_folder));
  if (!done.ok()) std::cerr << "muster-controller: " << done.message() << '\n';
  return done.ok() ? 0 : 1;
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  muster::ControllerSettings settings;
  if (const auto exit_code = muster::ParseControllerFlags({argv + 1, argv + argc}, settings)) {
    return *exit_code;
  }
  if (!settings.backup_folder.empty()) return muster::RunBackUp(settings);
  muster::RunDaemon([&](muster::EventLoop& loop) { return muster::Serve(loop, settings); });
}
