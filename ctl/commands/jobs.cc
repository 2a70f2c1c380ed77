#include "common/base/text.h"
#include "ctl/client/client.h"
#include "ctl/commands/commands.h"
#include "ctl/view/job_report.h"

namespace muster {
namespace {

constexpr uint32_t kEndedJobsShown = 20;

std::string Remark(const v1::JobStatus& job) {
  if (!job.waiting_for().empty()) return "waiting for " + job.waiting_for();
  if (job.has_silent_since() && job.state() == v1::JobStatus::RUNNING) {
    return "silent since " + LocalTime(job.silent_since());
  }
  if (job.attempt() > 1 && job.cause().message().empty()) {
    return absl::StrCat("attempt ", job.attempt());
  }
  return Shortened(AccusationLine(job.cause()), 100);
}

}  // namespace

ExitStatus JobsCommand(Flags& flags, const Arguments& arguments) {
  bool all = false;
  bool json = false;
  flags.AddSwitch("-a,--all", all, "List every ended job, not only the latest 20");
  flags.AddSwitch("--json", json, kJsonHelp);
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  v1::ListJobsRequest request;
  request.set_ended_limit(all ? UINT32_MAX : kEndedJobsShown);
  ASSIGN_OR_RETURN(const v1::JobList list, client.Call(rpc::kListJobs, request));
  if (json) {
    PrintJson(list);
    return 0;
  }
  std::vector<Row> rows = {
      {{"ID"}, {"NAME"}, {"USER"}, {"STATE"}, {"HOSTS"}, {"RANKS"}, {"TIME"}, {"REMARK"}}};
  for (const v1::JobStatus& job : list.jobs()) {
    rows.push_back({{absl::StrCat(job.id())},
                    {job.name()},
                    {job.user()},
                    {.text = v1::JobStatus::State_Name(job.state()), .style = StyleOf(job.state())},
                    {absl::StrCat(job.host_count())},
                    {job.attempt() == 0 ? "-" : absl::StrCat(job.rank_count())},
                    {Elapsed(job)},
                    {Remark(job)}});
  }
  PrintTable(rows);
  return 0;
}

}  // namespace muster
