#include <memory>

#include "re2/re2.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/host_ranges.h"
#include "common/job/job_spec.h"
#include "common/job/services.h"
#include "ctl/client/jobs.h"
#include "ctl/commands/commands.h"
#include "ctl/logs/show_logs.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

absl::StatusOr<absl::Time> ParseSince(const std::string& text) {
  if (const absl::StatusOr<absl::Duration> ago = ParseDuration(text); ago.ok()) {
    return absl::Now() - *ago;
  }
  const absl::TimeZone zone = absl::LocalTimeZone();
  const std::string today = absl::FormatTime("%Y-%m-%d ", absl::Now(), zone);
  for (std::string full : {text, today + text}) {
    if (full.size() > 10 && full[10] == ' ') full[10] = 'T';
    for (const char* format :
         {"%Y-%m-%dT%H:%M:%E*S%Ez", "%Y-%m-%dT%H:%M:%E*S", "%Y-%m-%dT%H:%M", "%Y-%m-%d"}) {
      if (absl::Time time; absl::ParseTime(format, full, zone, &time, nullptr)) return time;
    }
  }
  return Invalid(Quoted(text), " is not like 10m, 14:30 or 2026-01-31T14:30:00");
}

absl::StatusOr<decltype(LineOptions::filter)> ParseGrep(const std::string& text) {
  auto pattern = std::make_shared<RE2>(text, RE2::Quiet);
  if (!pattern->ok()) {
    return Invalid(Printable(pattern->error()), "; put \\ before a literal ( [ * or +");
  }
  return [pattern](absl::string_view line) {
    return RE2::PartialMatch({line.data(), line.size()}, *pattern);
  };
}

void AddFlags(Flags& flags, LogQuery& query) {
  const auto number_from = [](uint64_t least) {
    return [least](const std::string& text) { return ParseNumber(text, least, UINT32_MAX); };
  };
  flags.AddRepeated(
      "-r,--rank", "RANKS",
      [&](const std::string& text) {
        ASSIGN_OR_RETURN(const std::vector<RankRange> ranges, ParseRankRanges(text));
        query.ranks.insert(query.ranks.end(), ranges.begin(), ranges.end());
        return absl::OkStatus();
      },
      "Only these ranks, such as 2 or 0-3,8");
  flags.AddRepeated(
      "--host", "NAMES",
      [&](const std::string& text) {
        ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandHosts(text));
        query.hosts.insert(query.hosts.end(), names.begin(), names.end());
        return absl::OkStatus();
      },
      "Only these hosts' ranks, and their setup");
  flags.AddRepeated(
      "--service", "NAMES",
      [&](const std::string& text) {
        std::ranges::move(SplitList(text), std::back_inserter(query.services));
        return CheckServiceName(query.services.empty() ? text : query.services.back());
      },
      "These services' output, in place of the ranks'");
  flags.AddSwitch("-f,--follow", query.follow, "Go on until the job ends");
  flags.Add("-n,--tail", "N", Into(query.tail, number_from(0)), "Start N lines from the end");
  flags.Add("--since", "WHEN", Into(query.since, ParseSince), "Start at a time: 10m ago, or 14:30");
  flags.Add("--grep", "REGEX", Into(query.lines.filter, ParseGrep), "Only lines that match");
  flags.Add("--attempt", "N", Into(query.attempt, number_from(1)),
            "That attempt (default: the latest)");
  flags.AddSwitch("-t,--timestamps", query.lines.timestamps, "Start each line with its time");
  flags.Add("--log-dir", "DIR", Into(query.folder),
            "Write one file a rank there, in place of printing");
}

}  // namespace

ExitStatus LogsCommand(Flags& flags, const Arguments& arguments) {
  std::string name;
  LogQuery query;
  flags.Add("JOB", "", Into(name), kJobHelp);
  AddFlags(flags, query);
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;
  query.to_screen = query.folder.empty();
  if (!query.to_screen && query.tail && query.lines.filter) {
    return Invalid("--log-dir can go with --tail or with --grep, but not with both");
  }

  ASSIGN_OR_RETURN(Client client, Client::Open());
  ASSIGN_OR_RETURN(const v1::JobStatus job,
                   WaitUntil(client, ParseJobRef(name), [&](const auto& status) {
                     return !query.follow || status.attempt() > 0;
                   }));
  if (job.attempt() == 0) {
    if (job.state() == v1::JobStatus::CANCELLED) {
      Say("job ", job.id(), " was cancelled before it started");
    } else if (HasEnded(job.state())) {
      Say("job ", job.id(), " never started: ", job.cause().message());
    }
    return 0;
  }
  if (!query.to_screen) RETURN_IF_ERROR(PrepareLogFolder(query.folder));
  RETURN_IF_ERROR(query.follow && query.attempt == 0
                      ? FollowAttempts(client, job, query, job.attempt())
                      : ShowLogs(client, job, query));
  if (!query.to_screen) Say("wrote the logs of job ", job.id(), " to ", query.folder);
  return 0;
}

}  // namespace muster
