// muster-agent: starts and watches the workers of one host.
#include <unistd.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/controller_link.h"
#include "agent/local_machine.h"
#include "agent/log_shipper.h"
#include "common/account.h"
#include "common/client_config.h"
#include "common/daemon.h"
#include "common/files.h"
#include "common/flags.h"
#include "common/job_spec.h"
#include "common/logging.h"
#include "common/status.h"
#include "common/text.h"
#include "common/version.h"

namespace muster {
namespace {

constexpr char kStateFormat[] = "muster-agent 1";

struct Settings {
  std::string state_folder;
  Endpoint controller;
  std::string token_file;
  std::string name;
  std::string address;
  std::vector<std::string> devices;
  bool allow_root = false;
  uint64_t spool_limit_bytes = uint64_t{1} << 30;
};

std::optional<int> ParseFlags(const std::vector<std::string>& arguments, Settings& settings) {
  Flags flags("muster-agent", "Starts and watches the workers of one host in a Muster cluster.");
  flags.Add("--state-dir", "DIR", Into(settings.state_folder),
            "Where to keep this host's identity and unsent output (required)");
  flags.Add(
      "--controller", "ADDRESS:PORT",
      Into(settings.controller,
           [](const std::string& text) { return ParseEndpoint(text, kDefaultControllerPort); }),
      "Where the controller listens (required)");
  flags.Add("--token-file", "FILE", Into(settings.token_file),
            "A copy of join-token from the controller's state folder (required)");
  flags.Add(
      "--name", "NAME",
      [&](const std::string& name) { return CheckHostName(settings.name = name); },
      "What jobs call this host (default: its host name, up to the first dot)");
  flags.Add(
      "--address", "IP",
      [&](const std::string& address) { return CheckAddress(settings.address = address); },
      "Where other hosts reach this one (default: as the controller sees it)");
  flags.AddRepeated(
      "--devices", "IDS",
      [&](const std::string& list) {
        for (const std::string& id : SplitList(list)) settings.devices.push_back(id);
        v1::GpuRequest gpus;
        gpus.mutable_ids()->mutable_ids()->Assign(settings.devices.begin(), settings.devices.end());
        return CheckGpuRequest(gpus);
      },
      "This host's GPUs, such as 0,1,2,3");
  flags.AddSwitch("--allow-root", settings.allow_root, "Run jobs that root submits");
  flags.Add("--spool-limit", "SIZE", Into(settings.spool_limit_bytes, ParseSize),
            "Most unsent output to keep for one job (default: 1GiB)");
  flags.AddConfigFile();
  for (const char* name : {"--state-dir", "--controller", "--token-file"}) flags.Require(name);
  return flags.Parse(arguments);
}

// One for each name, so that a renamed host joins as a new one.
absl::StatusOr<std::string> LoadHostSecret(const std::string& folder, const std::string& name) {
  const std::string path = absl::StrCat(folder, "/secret-", name);
  if (!PathExists(path)) RETURN_IF_ERROR(ReplaceFile(path, NewSecret(), Sync::kYes));
  return ReadFile(path);
}

v1::HostInfo DescribeHost(const Settings& settings) {
  v1::HostInfo info;
  info.set_version(kVersion);
  info.set_address(settings.address);
  for (const std::string& id : settings.devices) info.add_devices()->set_id(id);
  if (geteuid() != 0) info.set_only_user(CurrentUserName());
  info.set_allow_root(settings.allow_root);
  return info;
}

absl::Status Serve(EventLoop& link_loop, const Settings& settings) {
  const std::string full_name = LocalHostName();
  const std::string name =
      settings.name.empty() ? full_name.substr(0, full_name.find('.')) : settings.name;
  RETURN_IF_ERROR(Annotate(CheckHostName(name), "give --name"));
  const std::string folder = AbsolutePath(settings.state_folder);
  ASSIGN_OR_RETURN(const Token token, ReadTokenFile(settings.token_file));
  ASSIGN_OR_RETURN(const std::string keeper_program, SiblingProgram("muster-keeper"));
  ASSIGN_OR_RETURN(const Fd lock, ClaimStateFolder(folder, kStateFormat));
  ASSIGN_OR_RETURN(const std::string secret, LoadHostSecret(folder, name));
  LogInfo("muster-agent ", kVersion, " on ", name, ", with ",
          Count(settings.devices.size(), "GPU"));

  rpc::InitClients();
  rpc::Dialer dialer;
  const ControllerAccess access{.dialer = dialer,
                                .endpoint = settings.controller,
                                .join_token = token,
                                .host_secret = secret};
  LogShipper shipper(access);
  EventLoop machine_loop;
  std::optional<ControllerLink> link;
  LocalMachine machine(machine_loop,
                       {.folder = folder + "/attempts",
                        .host_name = name,
                        .keeper_program = keeper_program,
                        .allow_root = settings.allow_root,
                        .spool_limit_bytes = settings.spool_limit_bytes},
                       shipper, [&](const v1::AgentMessage& message) {
                         link_loop.Post([&, message] { link->Send(message); });
                       });
  const auto gather_reports = [&](const ControllerLink::TakeReports& take) {
    machine_loop.Post([&, take] {
      link_loop.Post([take, reports = machine.attempts().Reports()] { take(reports); });
    });
  };
  const auto on_order = [&](const v1::Order& order) {
    machine_loop.Post([&, order] { machine.attempts().OnOrder(order); });
  };
  link.emplace(link_loop, access, shipper, name, DescribeHost(settings),
               ControllerLink::Handlers{.gather_reports = gather_reports, .on_order = on_order});
  if (const absl::Status recovered = machine.Recover(); !recovered.ok()) ExitDaemon(recovered);
  machine_loop.RunInBackground();
  link->Dial();
  // Not waiting for the controller, or the host's boot would.
  NotifyServiceManager("READY=1");
  link_loop.Run();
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
