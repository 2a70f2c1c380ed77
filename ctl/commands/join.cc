// Not for people: `ctl up` runs this on each host, with the join token on standard input.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <future>

#include "absl/strings/str_replace.h"

#include "common/job/plan_variables.h"
#include "common/os/account.h"
#include "common/os/files.h"
#include "common/os/pidfd.h"
#include "common/rpc/client.h"
#include "ctl/commands/commands.h"
#include "ctl/up/cluster_folder.h"
#include "ctl/up/joining.h"
#include "ctl/up/slurm_hosts.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

// Returns OK if our controller is at `endpoint`: it passes TLS, then denies this call to the token.
absl::Status Knock(const Endpoint& endpoint, const Token& token) {
  const absl::Status answer =
      rpc::Connection(endpoint, token.ca_pem)
          .Call(rpc::kListHosts, token.secret, v1::ListHostsRequest(), absl::Seconds(10),
                [](const v1::HostList&) { return absl::OkStatus(); });
  return absl::IsPermissionDenied(answer) ? absl::OkStatus() : answer;
}

absl::StatusOr<Endpoint> FindController(std::vector<Endpoint> candidates, const Token& token,
                                        const std::string& caller) {
  // The address that `ctl up` called from is the best, unless it is a jump host's.
  std::ranges::stable_partition(candidates, [&](const Endpoint& at) { return at.host == caller; });
  const absl::Status first = Knock(candidates[0], token);
  if (first.ok()) return candidates[0];
  std::vector<std::future<absl::Status>> others;
  for (size_t i = 1; i < candidates.size(); ++i) {
    others.push_back(std::async(std::launch::async, Knock, candidates[i], token));
  }
  for (size_t i = 0; i < others.size(); ++i) {
    if (others[i].get().ok()) return candidates[i + 1];
  }
  return Refused("it cannot reach the controller at ", candidates[0].ToString(), " (",
                 rpc::DescribeFailure(first),
                 "); choose an open port with --listen, or another address with --controller");
}

absl::StatusOr<AgentOptions> OptionsFor(const JoinSettings& settings, const ClusterFolder& folder,
                                        bool under_slurm) {
  ASSIGN_OR_RETURN(const std::string text, ReadAll(STDIN_FILENO, size_t{1} << 20));
  ASSIGN_OR_RETURN(const Token token, ParseToken(text));
  AgentOptions options{.name = settings.name, .token_file = folder.path() + "/join-token"};
  RETURN_IF_ERROR(ReplaceFile(options.token_file, text, Sync::kNo));
  Environment env = options.env;
  const std::string caller = env[under_slurm ? "SLURM_LAUNCH_NODE_IPADDR" : "SSH_CONNECTION"];
  ASSIGN_OR_RETURN(options.controller,
                   FindController(settings.controllers, token, caller.substr(0, caller.find(' '))));
  ASSIGN_OR_RETURN(const std::string user, CurrentUserName());
  if (settings.owner != user) options.more_flags = {"--owner", settings.owner};
  // Where Slurm grants no GPU it sets no mask, and the node's GPUs may be other jobs'.
  const bool granted_none = under_slurm && std::ranges::all_of(kVendors, [&](v1::Vendor vendor) {
                              return env[VisibleDevicesVariable(vendor)].empty();
                            });
  if (settings.devices || granted_none) {
    options.more_flags.push_back("--devices=" + settings.devices.value_or("none"));
  }
  return options;
}

struct Member {
  ClusterFolder folder;
  AgentOptions options;
  Daemon agent;
};

absl::StatusOr<Member> Join(const JoinSettings& settings, const std::string& path,
                            bool under_slurm) {
  const bool is_new = !PathExists(path);
  ASSIGN_OR_RETURN(const ClusterFolder folder,
                   is_new ? ClusterFolder::Make(path) : ClusterFolder::Open(path));
  const auto start = [&]() -> absl::StatusOr<Member> {
    ASSIGN_OR_RETURN(AgentOptions options, OptionsFor(settings, folder, under_slurm));
    ASSIGN_OR_RETURN(Daemon agent, folder.StartAgent(options));
    RETURN_IF_ERROR(AwaitConnected(agent));
    return Member{.folder = folder, .options = std::move(options), .agent = std::move(agent)};
  };
  absl::StatusOr<Member> member = start();
  if (!member.ok() && is_new) folder.Remove().IgnoreError();
  return member;
}

// Stays alive to supervise the agent, because Slurm kills a task's processes when the task exits.
absl::Status Supervise(Member member, const sigset_t& stops) {
  const timespec interval{.tv_sec = 1};
  while (sigtimedwait(&stops, nullptr, &interval) < 0) {
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    if (!WaitForProcess(member.agent.process, absl::ZeroDuration())) continue;
    ASSIGN_OR_RETURN(member.agent, member.folder.StartAgent(member.options));
  }
  return member.folder.Remove();
}

ExitStatus JoinUnderSlurm(JoinSettings settings, const std::string& cluster_id) {
  sigset_t stops;
  sigemptyset(&stops);
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&stops, signal);
  pthread_sigmask(SIG_BLOCK, &stops, nullptr);
  // Without cgroups, Slurm knows a task's processes by their descent.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  Environment env = CurrentEnvironment();
  if (env["SLURM_LOCALID"] != "0") return 0;
  settings.name = env["SLURMD_NODENAME"];
  absl::StatusOr<Member> member =
      Join(settings, absl::StrCat(TemporaryFolder(), "/muster-", cluster_id, "-", settings.name),
           /*under_slurm=*/true);
  Print(absl::StrCat(kSlurmReport, settings.name, " ", env["SLURM_JOB_ID"], ".",
                     env["SLURM_STEP_ID"], " ",
                     member.ok() ? kJoinedAt + member->options.controller.host
                                 : absl::StrReplaceAll(member.status().message(), {{"\n", " "}}),
                     "\n"));
  if (!member.ok()) return 1;
  RETURN_IF_ERROR(Supervise(*std::move(member), stops));
  return 0;
}

}  // namespace

ExitStatus JoinCommand(Flags& flags, const Arguments& arguments) {
  JoinSettings settings;
  std::string folder;
  std::string cluster_id;
  settings.AddFlags(flags);
  flags.Add("--state-dir", "DIR", Into(folder), "This host's folder");
  flags.Add("--slurm", "ID", Into(cluster_id), "Stay, as a task of srun's");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;
  if (!cluster_id.empty()) return JoinUnderSlurm(settings, cluster_id);
  ASSIGN_OR_RETURN(const Member member,
                   Join(settings, AbsolutePath(folder), /*under_slurm=*/false));
  Print(absl::StrCat("\n", kJoinedAt, member.options.controller.host, "\n"));
  return 0;
}

}  // namespace muster
