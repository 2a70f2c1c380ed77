#include <unistd.h>

#include <algorithm>

#include "absl/time/clock.h"

#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "ctl/client/jobs.h"
#include "ctl/commands/commands.h"
#include "ctl/view/job_report.h"

namespace muster {

namespace {

// Waits until no host reports the job. This is for a job that the controller has no record of.
absl::Status WaitForHostsToDrop(Client& client, uint64_t id) {
  const auto has_job = [id](const v1::HostStatus& host) {
    return host.state() != v1::HostStatus::LOST && std::ranges::count(host.job_ids(), id) > 0;
  };
  while (true) {
    ASSIGN_OR_RETURN(const v1::HostList list, client.Call(rpc::kListHosts, v1::ListHostsRequest()));
    if (std::ranges::none_of(list.hosts(), has_job)) return absl::OkStatus();
    absl::SleepFor(absl::Milliseconds(100));
  }
}

}  // namespace

ExitStatus CancelCommand(Flags& flags, const Arguments& arguments) {
  std::string name;
  bool now = false;
  bool json = false;
  flags.Add("JOB", "", Into(name), kActiveJobHelp);
  flags.AddSwitch("--now", now, "Skip the grace: send SIGKILL at once");
  flags.AddSwitch("--json", json, "Print the job's last status as JSON");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  const v1::CancelRequest request = CancelOf(ParseJobRef(name), now);
  // A cancel by name is never retried, because the retry could hit a second job of that name.
  ASSIGN_OR_RETURN(const v1::JobStatus before, request.job().id() != 0
                                                   ? client.Call(rpc::kCancel, request)
                                                   : client.CallOnce(rpc::kCancel, request));
  if (const auto& hosts = before.unrecorded_hosts(); !hosts.empty()) {
    RETURN_IF_ERROR(WaitForHostsToDrop(client, before.id()));
    Say("stopped what ran as job ", before.id(), " on ", ListSome({hosts.begin(), hosts.end()}));
    if (json) PrintJson(before);
    return 0;
  }
  if (HasEnded(before.state())) Say("job ", before.id(), " had already ended");
  ASSIGN_OR_RETURN(const v1::JobStatus job, WaitForEnd(client, JobWithId(before.id())));
  PrintToStderr(ReportOn(job, Painter(STDERR_FILENO)));
  if (json) PrintJson(job);
  return 0;
}

}  // namespace muster
