#include <unistd.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"

#include "common/job/job_spec.h"
#include "ctl/client/client.h"
#include "ctl/client/jobs.h"
#include "ctl/commands/commands.h"
#include "ctl/view/status_view.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

constexpr absl::Duration kWatchInterval = absl::Seconds(1);

// Returns what the job's ranks use, or nothing if the controller refuses, as it does other users.
v1::JobUse UsageOf(Client& client, const v1::JobStatus& job) {
  if (job.state() != v1::JobStatus::RUNNING) return {};
  v1::GetUseRequest request;
  *request.mutable_job() = JobWithId(job.id());
  return client.Call(rpc::kGetUse, request).value_or(v1::JobUse());
}

v1::JobStatus NoticeOf(Client& client, const v1::JobStatus& job) {
  if (job.notify_job_id() == 0) return {};
  return client.Call(rpc::kGetJob, JobWithId(job.notify_job_id())).value_or(v1::JobStatus());
}

// Draws over the screen, with long lines cut rather than wrapped.
std::string AsScreen(const std::string& text) {
  std::vector<std::string> lines = absl::StrSplit(text, '\n');
  if (const size_t rows = TerminalSize(STDOUT_FILENO).rows; lines.size() > rows) {
    const size_t hidden = lines.size() - rows + 1;
    lines.resize(rows - 2);
    lines.insert(lines.end(), {absl::StrCat("and ", hidden, " more lines"), ""});
  }
  return absl::StrCat("\033[H\033[?7l", absl::StrJoin(lines, absl::StrCat(kClearLine, "\n")),
                      "\033[?7h\033[J");
}

}  // namespace

ExitStatus StatusCommand(Flags& flags, const Arguments& arguments) {
  std::string name;
  bool json = false;
  bool watch = false;
  flags.Add("JOB", "", Into(name), kJobHelp);
  flags.AddSwitch("--json", json, kJsonHelp);
  flags.AddSwitch("-w,--watch", watch, "Show it again every second, until the job ends");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  const bool redraws = watch && !json && IsCapableTerminal(STDOUT_FILENO);
  for (v1::JobRef ref = ParseJobRef(name);; absl::SleepFor(kWatchInterval)) {
    ASSIGN_OR_RETURN(const v1::JobStatus job, client.Call(rpc::kGetJob, ref));
    const bool last = !watch || HasEnded(job.state());
    if (json) {
      PrintJson(job);
    } else if (const std::string text =
                   ViewStatus(job, NoticeOf(client, job), UsageOf(client, job));
               !redraws) {
      Print(text + (last ? "" : "\n"));
    } else {
      Print(last ? AsScreen("") + text : AsScreen(text));
    }
    if (last) return 0;
    ref = JobWithId(job.id());
  }
}

}  // namespace muster
