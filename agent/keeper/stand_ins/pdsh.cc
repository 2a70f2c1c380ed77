#include "agent/keeper/stand_ins/pdsh.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <deque>

#include "absl/strings/str_split.h"

#include "agent/keeper/stand_ins/head_only.h"
#include "agent/keeper/stand_ins/own_streams.h"
#include "agent/keeper/stand_ins/pdsh_arguments.h"
#include "agent/keeper/stand_ins/remote_command.h"
#include "common/base/status.h"
#include "common/job/host_ranges.h"
#include "common/os/files.h"
#include "common/stream/line_buffer.h"

namespace muster {
namespace {

// What pdsh -S returns for a host that it could not reach, or whose command timed out.
constexpr int kHostFailed = 254;
constexpr size_t kLongestHostList = size_t{4} << 20;

absl::StatusOr<Words> ExpandTargets(const Words& items) {
  std::string lists;
  for (const std::string& item : items) {
    absl::StatusOr<std::string> text = item;
    if (item == "-") text = ReadAll(STDIN_FILENO, kLongestHostList);
    if (item.starts_with('^')) text = ReadFile(item.substr(1), kLongestHostList);
    RETURN_IF_ERROR(text.status());
    for (const absl::string_view line : absl::StrSplit(*text, '\n')) {
      absl::StrAppend(&lists, line.substr(0, line.find('#')), "\n");
    }
  }
  return ExpandHosts(lists);
}

// Returns the hosts as the script named them, each once.
absl::StatusOr<Words> ChooseHosts(JobView& job, const PdshArguments& pdsh) {
  Words targets = pdsh.targets;
  if (targets.empty()) {
    const std::string file = job.Variable("WCOLL");
    targets = file.empty() ? job.HostNames() : Words{"^" + file};
  }
  ASSIGN_OR_RETURN(const Words listed, ExpandTargets(targets));
  ASSIGN_OR_RETURN(const Words passed_over, ExpandTargets(pdsh.excluded));
  RETURN_IF_ERROR(LearnUnknownNames(job, passed_over));
  Words hosts;
  for (const std::string& name : listed) {
    const auto same = [&](const std::string& other) {
      return other == name || (job.Find(name) && job.Find(other) == job.Find(name));
    };
    if (std::ranges::none_of(passed_over, same) && std::ranges::count(hosts, name) == 0) {
      hosts.push_back(name);
    }
  }
  if (hosts.empty()) return Invalid("no remote hosts specified");
  return hosts;
}

class FanOut {
 public:
  FanOut(const JobView& job, const PdshArguments& pdsh, OwnStreams streams)
      : job_(job), pdsh_(pdsh), streams_(std::move(streams)) {}

  // Returns the highest exit status.
  int Run(const Words& names, const std::vector<uint32_t>& hosts) {
    for (size_t i = 0; i < names.size(); ++i) targets_.emplace_back(*this, names[i], hosts[i]);
    StartMore();
    loop_.Run();
    return status_;
  }

 private:
  struct Target {
    Target(FanOut& owner, std::string typed, uint32_t rank)
        : name(std::move(typed)), host(rank), timeout(owner.loop_, [this] { TimeOut(*this); }) {
      lines.fill(LineBuffer(owner.pdsh_.labels_lines ? name + ": " : ""));
    }
    std::string name;
    uint32_t host;
    std::unique_ptr<RemoteCommand> remote;
    // For standard output and error.
    std::array<LineBuffer, 2> lines;
    bool logged = false;
    bool timed_out = false;
    Event timeout;
  };

  void StartMore() {
    while (started_ < targets_.size() && running_ < pdsh_.fanout) {
      Target& target = targets_[started_];
      if (const absl::Status status = Start(target, started_++); status.ok()) {
        ++running_;
      } else {
        Report(target, status);
      }
    }
    if (running_ == 0) loop_.Stop();
  }

  absl::Status Start(Target& target, size_t number) {
    v1::SessionCommand command = SshCommandOf(
        {"/bin/bash", "-c",
         ExpandPdshCommand(pdsh_.command, target.name, job_.Variable("USER"), number)});
    streams_.AskBack(command);
    const RemoteCommand::Handlers handlers = {
        .on_output = [this, &target](const v1::TaskOutput& output) { OnOutput(target, output); },
        .on_end = [this, &target](const absl::StatusOr<int>& result) { OnEnd(target, result); }};
    ASSIGN_OR_RETURN(target.remote,
                     RemoteCommand::Start(loop_, job_, target.host, std::move(command), handlers));
    target.timeout.After(pdsh_.command_timeout);
    return absl::OkStatus();
  }

  void OnOutput(Target& target, const v1::TaskOutput& output) {
    target.logged = output.logged();
    const std::string text = target.lines[output.stream() == 1 ? 0 : 1].Add(output.data());
    if (!streams_.Write(output.stream(), text, target.logged)) {
      target.remote->CloseStream(output.stream());
    }
  }

  static void TimeOut(Target& target) {
    target.timed_out = true;
    target.remote->Signal(SIGKILL);
    target.remote->CloseStream(STDOUT_FILENO);
    target.remote->CloseStream(STDERR_FILENO);
    target.remote->StopWaitingForAbsentHost();
  }

  void OnEnd(Target& target, const absl::StatusOr<int>& result) {
    target.timeout.Cancel();
    streams_.Write(STDOUT_FILENO, target.lines[0].Finish(), target.logged);
    streams_.Write(STDERR_FILENO, target.lines[1].Finish(), target.logged);
    Report(target, target.timed_out ? absl::DeadlineExceededError("command timeout") : result);
    --running_;
    StartMore();
  }

  void Report(const Target& target, const absl::StatusOr<int>& result) {
    status_ = std::max(status_, result.value_or(kHostFailed));
    if (!result.ok()) {
      Complain("pdsh", absl::StrCat(target.name, ": ", result.status().message()));
    } else if (*result != 0) {
      Complain("pdsh", absl::StrCat(target.name, ": ssh exited with exit code ", *result));
    }
  }

  const JobView& job_;
  const PdshArguments& pdsh_;
  OwnStreams streams_;
  EventLoop loop_;
  std::deque<Target> targets_;
  size_t started_ = 0;
  size_t running_ = 0;
  int status_ = 0;
};

}  // namespace

absl::StatusOr<int> Pdsh(JobView& job, const Words& arguments) {
  RETURN_IF_ERROR(RequireHead(job, "pdsh"));
  ASSIGN_OR_RETURN(const PdshArguments pdsh, ParsePdshArguments(arguments));
  for (const std::string& user : pdsh.users) RETURN_IF_ERROR(job.CheckUser(user));
  ASSIGN_OR_RETURN(const Words names, ChooseHosts(job, pdsh));
  ASSIGN_OR_RETURN(const std::vector<uint32_t> hosts, FindHosts(job, names));
  ASSIGN_OR_RETURN(OwnStreams streams, OwnStreams::Open(job));
  const int status = FanOut(job, pdsh, std::move(streams)).Run(names, hosts);
  return pdsh.returns_status ? status : 0;
}

}  // namespace muster
