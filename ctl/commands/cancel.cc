#include <unistd.h>

#include "common/job_spec.h"
#include "ctl/commands/commands.h"
#include "ctl/job_report.h"

namespace muster {

ExitStatus CancelCommand(Flags& flags, const Arguments& arguments) {
  std::string name;
  bool now = false;
  bool json = false;
  flags.Add("JOB", "", Into(name), kActiveJobHelp);
  flags.AddSwitch("--now", now, "Skip the grace: send SIGKILL at once");
  flags.AddSwitch("--json", json, "Print the job's last status as JSON");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  v1::CancelRequest request;
  *request.mutable_job() = ParseJobRef(name);
  request.set_now(now);
  // Repeated by name, it could hit a second job.
  ASSIGN_OR_RETURN(const v1::JobStatus before, request.job().id() != 0
                                                   ? client.Call(rpc::kCancel, request)
                                                   : client.CallOnce(rpc::kCancel, request));
  if (HasEnded(before.state())) Say("job ", before.id(), " had already ended");
  ASSIGN_OR_RETURN(const v1::JobStatus job, WaitForEnd(client, JobWithId(before.id())));
  PrintToStderr(ReportOn(job, Painter(STDERR_FILENO)));
  if (json) PrintJson(job);
  return 0;
}

}  // namespace muster
