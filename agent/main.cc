// muster-agent: starts and watches the workers of one host.
#include <unistd.h>

#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "agent/devices/discovery.h"
#include "agent/devices/gpu_events.h"
#include "agent/devices/gpu_monitor.h"
#include "agent/link/controller_link.h"
#include "agent/link/log_shipper.h"
#include "agent/machine/disk_monitor.h"
#include "agent/machine/keeper_process.h"
#include "agent/machine/local_machine.h"
#include "agent/settings.h"
#include "common/base/logging.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/base/version.h"
#include "common/os/account.h"
#include "common/os/daemon.h"
#include "common/os/files.h"
#include "common/os/procfs.h"
#include "common/trust/client_config.h"

namespace muster {
namespace {

constexpr char kStateFormat[] = "muster-agent 1";

// One for each name, so that a renamed host joins as a new one.
absl::StatusOr<std::string> LoadHostSecret(const std::string& folder, const std::string& name) {
  const std::string path = absl::StrCat(folder, "/secret-", name);
  absl::StatusOr<std::string> stored = ReadFile(path);
  if (stored.ok() ? IsSecret(*stored) : !absl::IsNotFound(stored.status())) return stored;
  if (stored.ok()) LogWarning(path, " is damaged, so this host must join as a new one");
  std::string secret = NewSecret();
  RETURN_IF_ERROR(ReplaceFile(path, secret, Sync::kYes));
  return secret;
}

v1::HostInfo DescribeHost(const AgentSettings& settings, const Nvml& nvml) {
  v1::HostInfo info;
  if (settings.devices) {
    for (const std::string& id : *settings.devices) info.add_devices()->set_id(id);
  } else {
    info = DiscoverDevices(nvml, "", CurrentEnvironment());
  }
  info.set_version(Version());
  info.set_address(settings.address);
  if (geteuid() != 0) info.set_only_user(CurrentUserName());
  if (!settings.owner.empty()) info.set_only_user(settings.owner);
  info.set_allow_root(settings.allow_root || !settings.owner.empty());
  info.mutable_labels()->insert(settings.labels.begin(), settings.labels.end());
  info.set_boot_id(BootId());
  info.set_state_folder(AbsolutePath(settings.state_folder));
  return info;
}

absl::Status Serve(EventLoop& link_loop, const AgentSettings& settings) {
  const std::string full_name = LocalHostName();
  const std::string name =
      settings.name.empty() ? full_name.substr(0, full_name.find('.')) : settings.name;
  RETURN_IF_ERROR(Annotate(CheckHostName(name), "give --name"));
  const std::string folder = AbsolutePath(settings.state_folder);
  ASSIGN_OR_RETURN(const Token token, ReadTokenFile(settings.token_file));
  ASSIGN_OR_RETURN(const std::string keeper_program, SiblingProgram("muster-keeper"));
  ASSIGN_OR_RETURN(const Fd lock, ClaimStateFolder(folder, kStateFormat));
  ASSIGN_OR_RETURN(const std::string secret, LoadHostSecret(folder, name));
  rpc::InitClients();
  const Nvml nvml = settings.devices ? Nvml() : Nvml::Load();
  const v1::HostInfo info = DescribeHost(settings, nvml);
  LogInfo("muster-agent ", Version(), " on ", name, ", with ", Count(info.devices_size(), "GPU"));
  if (!info.device_trouble().empty()) LogWarning(info.device_trouble());

  rpc::Dialer dialer;
  const ControllerAccess access{.dialer = dialer,
                                .endpoint = settings.controller,
                                .join_token = token,
                                .host_secret = secret};
  LogShipper shipper(access, settings.keep_for);
  v1::HealthCheck health_check;
  health_check.set_command(settings.health_check);
  *health_check.mutable_timeout() = ToProto(settings.health_timeout);
  EventLoop machine_loop;
  std::optional<ControllerLink> link;
  const auto send = [&](const v1::AgentMessage& message) {
    link_loop.Post([&, message] { link->Send(message); });
  };
  std::optional<GpuMonitor> gpu_monitor;
  LocalMachine machine(machine_loop,
                       {.folder = folder + "/attempts",
                        .host_name = name,
                        .keeper_program = keeper_program,
                        .in_scopes = settings.systemd_scopes && ScopesWork(),
                        .allow_root = settings.allow_root,
                        .owner = settings.owner,
                        .spool_limit_bytes = settings.spool_limit_bytes,
                        .temporary_folder = TemporaryFolder(),
                        .health_check = health_check},
                       access, shipper, [&](v1::AgentMessage message) {
                         if (message.has_use()) gpu_monitor->AddUse(*message.mutable_use());
                         send(message);
                       });
  const auto gather_reports = [&](const ControllerLink::TakeReports& take) {
    machine_loop.Post([&, take] {
      link_loop.Post([take, reports = machine.attempts().Reports()] { take(reports); });
    });
  };
  const auto on_order = [&](const v1::Order& order) {
    machine_loop.Post([&, order] { machine.attempts().OnOrder(order); });
  };
  link.emplace(
      link_loop, access, name, info,
      ControllerLink::Handlers{
          .gather_reports = gather_reports,
          .on_order = on_order,
          .on_reached = [&] { shipper.OnControllerReached(); },
          .on_lost = [&] { shipper.OnControllerLost(); },
          .on_clock_offset = [&](absl::Duration offset) { shipper.SetClockOffset(offset); }});
  if (const absl::Status recovered = machine.Recover(); !recovered.ok()) ExitDaemon(recovered);
  gpu_monitor.emplace(
      machine_loop, nvml, info,
      GpuMonitor::Handlers{.gpus_of_jobs = [&] { return machine.attempts().GpusInUse(); },
                           .tell_controller = send});
  const DiskMonitor disk_monitor(machine_loop, folder, machine);
  WatchGpuEvents(nvml, info, send);
  machine_loop.RunInBackground();
  link->Dial();
  // Not waiting for the controller, or the host's boot would.
  NotifyServiceManager("READY=1");
  link_loop.Run();
  ExitDaemon(absl::InternalError("the event loop stopped"));
}

int ListDevices() {
  const v1::HostInfo info = DiscoverDevices(Nvml::Load(), "", CurrentEnvironment());
  for (const v1::Device& device : info.devices()) {
    std::cout << device.id() << ' ' << device.model() << '\n';
  }
  if (!info.device_trouble().empty()) std::cerr << info.device_trouble() << '\n';
  return info.device_trouble().empty() ? 0 : 1;
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  muster::AgentSettings settings;
  if (const auto exit_code = muster::ParseAgentFlags({argv + 1, argv + argc}, settings)) {
    return *exit_code;
  }
  if (settings.list_devices) return muster::ListDevices();
  muster::RunDaemon([&](muster::EventLoop& loop) { return muster::Serve(loop, settings); });
}
