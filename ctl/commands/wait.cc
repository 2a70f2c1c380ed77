#include <unistd.h>

#include "ctl/client/jobs.h"
#include "ctl/client/start_progress.h"
#include "ctl/commands/commands.h"
#include "ctl/view/job_report.h"

namespace muster {

ExitStatus WaitCommand(Flags& flags, const Arguments& arguments) {
  std::string name;
  bool json = false;
  flags.Add("JOB", "", Into(name), kJobHelp);
  flags.AddSwitch("--json", json, "Print the job's last status as JSON");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  const StartProgress progress(client.config(), ParseJobRef(name));
  ASSIGN_OR_RETURN(const v1::JobStatus job, WaitForEnd(client, ParseJobRef(name)));
  PrintToStderr(ReportOn(job, Painter(STDERR_FILENO)) + LogHint(job));
  if (json) PrintJson(job);
  return job.exit_code();
}

}  // namespace muster
