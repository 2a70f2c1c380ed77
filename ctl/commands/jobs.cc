#include "absl/functional/function_ref.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "ctl/client/client.h"
#include "ctl/commands/commands.h"
#include "ctl/view/job_report.h"

namespace muster {
namespace {

constexpr uint32_t kEndedJobsShown = 20;
constexpr uint32_t kPageSize = 1000;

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

Row RowOf(const v1::JobStatus& job) {
  return {{absl::StrCat(job.id())},
          {job.name()},
          {job.user()},
          {.text = v1::JobStatus::State_Name(job.state()), .style = StyleOf(job.state())},
          {absl::StrCat(job.host_count())},
          {job.attempt() == 0 ? "-" : absl::StrCat(job.rank_count())},
          {Elapsed(job)},
          {Remark(job)}};
}

absl::Status ForEachPage(Client& client, v1::ListJobsRequest request,
                         absl::FunctionRef<void(const v1::JobList&)> show) {
  request.set_page_size(kPageSize);
  do {
    ASSIGN_OR_RETURN(const v1::JobList page, client.Call(rpc::kListJobs, request));
    show(page);
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

absl::Status PrintAsTable(Client& client, const v1::ListJobsRequest& request) {
  Table table;
  std::vector<Row> rows = {
      {{"ID"}, {"NAME"}, {"USER"}, {"STATE"}, {"HOSTS"}, {"RANKS"}, {"TIME"}, {"REMARK"}}};
  return ForEachPage(client, request, [&](const v1::JobList& page) {
    for (const v1::JobStatus& job : page.jobs()) rows.push_back(RowOf(job));
    Print(table.Format(std::exchange(rows, {})));
  });
}

// The pages make one JobList, laid out as PrintJson would do it.
absl::Status PrintAsJson(Client& client, const v1::ListJobsRequest& request) {
  bool any = false;
  RETURN_IF_ERROR(ForEachPage(client, request, [&](const v1::JobList& page) {
    std::string text;
    for (const v1::JobStatus& job : page.jobs()) {
      const std::string json = ToJson(job);
      absl::StrAppend(&text, std::exchange(any, true) ? ",\n  " : "{\n \"jobs\": [\n  ",
                      absl::StrReplaceAll(absl::StripSuffix(json, "\n"), {{"\n", "\n  "}}));
    }
    Print(text);
  }));
  any ? Print("\n ]\n}\n") : PrintJson(v1::JobList());
  return absl::OkStatus();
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
  RETURN_IF_ERROR(json ? PrintAsJson(client, request) : PrintAsTable(client, request));
  return 0;
}

}  // namespace muster
