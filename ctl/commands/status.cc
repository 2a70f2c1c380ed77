#include <unistd.h>

#include <cmath>

#include "absl/strings/str_join.h"

#include "common/address.h"
#include "common/text.h"
#include "common/times.h"
#include "ctl/commands/commands.h"
#include "ctl/job_report.h"

namespace muster {
namespace {

// A larger job is shown a row a host.
constexpr int kMostRankRows = 32;

Cell StateOf(const v1::RankStatus& rank) {
  switch (rank.state()) {
    case v1::RankStatus::PENDING:
      return {.text = "not started"};
    case v1::RankStatus::RUNNING:
      return {.text = "running", .style = Style::kCyan};
    case v1::RankStatus::EXITED:
      return {.text = absl::StrCat("exited ", rank.exit_code()),
              .style = rank.exit_code() == 0 ? Style::kGreen : Style::kRed};
    case v1::RankStatus::STOPPED:
      return {.text = "stopped"};
    case v1::RankStatus::KILLED:
      return {.text = "killed by Muster", .style = Style::kYellow};
    default:
      return {.text = "unknown", .style = Style::kYellow};
  }
}

// Neighbours on one host that are in the same state may share a row.
void PrintRanks(const v1::JobStatus& job) {
  const bool fold = job.ranks_size() > kMostRankRows;
  std::vector<Row> rows = {{{"RANK"}, {"HOST"}, {"GPUS"}, {"PID"}, {"STATE"}}};
  for (const v1::JobHost& host : job.hosts()) {
    const std::string gpus = host.gpu_ids().empty() ? "-" : absl::StrJoin(host.gpu_ids(), ",");
    const int end = static_cast<int>(host.first_rank() + host.rank_count());
    for (int first = static_cast<int>(host.first_rank()), last = first; first < end;
         first = ++last) {
      const v1::RankStatus& rank = job.ranks(first);
      while (fold && last + 1 < end && StateOf(job.ranks(last + 1)).text == StateOf(rank).text)
        ++last;
      rows.push_back({{first == last ? absl::StrCat(first) : absl::StrCat(first, "-", last)},
                      {host.name()},
                      {gpus},
                      {first == last && rank.pid() != 0 ? absl::StrCat(rank.pid()) : "-"},
                      StateOf(rank)});
    }
  }
  PrintTable(rows);
}

void PrintAttempts(const v1::JobStatus& job) {
  std::vector<Row> rows = {{{"ATTEMPT"}, {"STARTED"}, {"TIME"}, {"HOSTS"}, {"CAUSE"}}};
  for (const v1::AttemptStatus& attempt : job.attempts()) {
    std::vector<std::string> hosts;
    for (const v1::JobHost& host : attempt.hosts()) hosts.push_back(host.name());
    const absl::Time end = attempt.has_end_time() ? FromProto(attempt.end_time()) : absl::Now();
    const std::string cause = Accusation(attempt.cause());
    rows.push_back({{absl::StrCat(attempt.number())},
                    {LocalTime(attempt.place_time())},
                    {ShortDuration(end - FromProto(attempt.place_time()))},
                    {ListSome(hosts, 4)},
                    {cause.substr(0, cause.find('\n'))}});
  }
  PrintTable(rows);
}

void PrintFacts(const v1::JobStatus& job) {
  Print(absl::StrCat("\nname       ", job.name(), "\nuser       ", job.user(), "\nsubmitted  ",
                     LocalTime(job.submit_time()), "\n"));
  if (!job.upload_folder().empty()) {
    Print(absl::StrCat("folder     ", job.upload_folder(), ", on each host\n"));
  }
  if (job.notify_job_id() != 0)
    Print(absl::StrCat("notify     ran as job ", job.notify_job_id(), "\n"));
  if (job.master_port() == 0) return;
  const Endpoint master{.host = job.master_addr(),
                        .port = static_cast<uint16_t>(job.master_port())};
  Print(absl::StrCat("master     ", master.ToString(), "\n"));
  Print(absl::StrCat("running    ", std::lround(100 * job.running_share()), "% of its time\n"));
  if (const v1::JobHost& first = job.hosts(0); !first.dump_folder().empty()) {
    Print(absl::StrCat("dumps      ", first.name(), ":", first.dump_folder(),
                       job.hosts_size() > 1 ? ", and its like on each host\n" : "\n"));
  }
}

}  // namespace

ExitStatus StatusCommand(Flags& flags, const Arguments& arguments) {
  std::string name;
  bool json = false;
  flags.Add("JOB", "", Into(name), kJobHelp);
  flags.AddSwitch("--json", json, kJsonHelp);
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  ASSIGN_OR_RETURN(const v1::JobStatus job, client.Call(rpc::kGetJob, ParseJobRef(name)));
  if (json) {
    PrintJson(job);
    return 0;
  }
  Print(ReportOn(job, Painter(STDOUT_FILENO)) + LogHint(job));
  PrintFacts(job);
  if (job.attempts_size() > 1) {
    Print("\n");
    PrintAttempts(job);
  }
  if (!job.ranks().empty()) {
    Print("\n");
    PrintRanks(job);
  }
  return 0;
}

}  // namespace muster
