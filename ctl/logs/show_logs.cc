#include "ctl/logs/show_logs.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <memory>

#include "absl/strings/str_split.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/job_spec.h"
#include "common/job/log_record.h"
#include "ctl/client/jobs.h"
#include "ctl/logs/log_sinks.h"
#include "ctl/view/job_report.h"

namespace muster {
namespace {

using Sinks = std::vector<std::unique_ptr<LogSink>>;

absl::Status CheckChoice(const v1::JobStatus& job, const LogQuery& query) {
  if (query.attempt > job.attempt()) {
    return Invalid("job ", job.id(), " has no attempt ", query.attempt, "; it has had ",
                   Count(job.attempt(), "attempt"));
  }
  for (const auto& [first, last] : query.ranks) {
    if (last < job.rank_count()) continue;
    return Invalid(
        "job ", job.id(), " has no rank ", last, "; it has ",
        job.rank_count() == 1 ? "only rank 0" : absl::StrCat("0-", job.rank_count() - 1));
  }
  std::vector<std::string> names;
  for (const v1::JobHost& host : job.hosts()) names.push_back(host.name());
  for (const std::string& name : query.hosts) {
    if (std::ranges::find(names, name) != names.end()) continue;
    return Invalid("job ", job.id(), " has no host ", Quoted(name), "; it has ", ListSome(names));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<LogSource>> ChooseSources(const v1::JobStatus& job,
                                                     const LogQuery& query) {
  RETURN_IF_ERROR(CheckChoice(job, query));
  const auto chosen = [&](uint32_t rank) {
    return query.ranks.empty() || std::ranges::any_of(query.ranks, [&](const RankRange& range) {
             return range.first <= rank && rank <= range.second;
           });
  };
  std::vector<LogSource> sources;
  for (const v1::JobHost& host : job.hosts()) {
    if (!query.hosts.empty() && std::ranges::count(query.hosts, host.name()) == 0) continue;
    if (query.ranks.empty()) {
      sources.push_back({.id = HostSource(host.machine_rank()), .host = host.name()});
    }
    for (uint32_t rank = host.first_rank(); rank < host.first_rank() + host.rank_count(); ++rank) {
      if (chosen(rank)) sources.push_back({.id = static_cast<int32_t>(rank), .host = host.name()});
    }
  }
  if (sources.empty()) return Invalid("none of those ranks is on ", ListSome(query.hosts));
  return sources;
}

v1::ReadLogsRequest MakeRequest(const v1::JobStatus& job, const LogQuery& query,
                                const std::vector<LogSource>& sources) {
  v1::ReadLogsRequest request;
  request.set_job_id(job.id());
  request.set_attempt(query.attempt == 0 ? job.attempt() : query.attempt);
  *request.mutable_place_time() =
      job.attempts(static_cast<int>(request.attempt()) - 1).place_time();
  for (const LogSource& source : sources) request.add_sources(source.id);
  request.set_follow(query.follow);
  // With a filter, the tail is of the lines that match, and only the screen can count those.
  if (query.tail && !query.lines.filter) request.set_tail(*query.tail);
  if (query.since) *request.mutable_since() = ToProto(*query.since);
  return request;
}

// Passes a reply on, and leaves `request` asking for what comes after it.
absl::Status Take(const v1::ReadLogsReply& reply, v1::ReadLogsRequest& request,
                  const Sinks& sinks) {
  auto& next_sequence = *request.mutable_resume();
  for (const auto& [source, start] : reply.starts()) next_sequence[source] = start;
  request.clear_tail();
  request.clear_since();
  for (const v1::LogChunk& chunk : reply.chunks()) {
    uint64_t& expected = next_sequence[chunk.source()];
    const uint64_t lost = chunk.sequence() - std::min(expected, chunk.sequence());
    for (const auto& sink : sinks) sink->Add(chunk, lost);
    expected =
        LogRecord{.stream = chunk.stream(), .sequence = chunk.sequence(), .data = chunk.data()}
            .next_sequence();
  }
  for (const auto& sink : sinks) RETURN_IF_ERROR(sink->Flush(reply.caught_up()));
  return absl::OkStatus();
}

// Waits for the end of an attempt whose logs have ended. That takes time only if the controller
// restarted before it could store the end.
absl::StatusOr<v1::JobStatus> WaitForAttempt(Client& client, uint64_t job_id, int index) {
  while (true) {
    ASSIGN_OR_RETURN(v1::JobStatus job, client.Call(rpc::kGetJob, JobWithId(job_id)));
    if (index >= job.attempts_size()) {
      return absl::NotFoundError("the controller has lost that attempt");
    }
    if (job.attempts(index).has_end_time()) return job;
    absl::SleepFor(absl::Milliseconds(100));
  }
}

}  // namespace

absl::StatusOr<std::vector<RankRange>> ParseRankRanges(const std::string& text) {
  constexpr uint64_t kLastRank = (uint64_t{kMaxHosts} * kMaxRanksPerHost) - 1;
  absl::Status malformed = Invalid(Quoted(text), " is not like 2 or 0-3,8");
  std::vector<RankRange> ranges;
  for (const std::string& range : SplitList(text)) {
    const std::vector<absl::string_view> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
    const absl::StatusOr<uint64_t> first = ParseNumber(ends.front(), 0, kLastRank);
    const absl::StatusOr<uint64_t> last = ParseNumber(ends.back(), first.value_or(0), kLastRank);
    if (!first.ok() || !last.ok()) return malformed;
    ranges.emplace_back(*first, *last);
  }
  if (ranges.empty()) return malformed;
  return ranges;
}

absl::Status PrepareLogFolder(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot make the folder " + folder);
  if (access(folder.c_str(), W_OK) != 0) return ErrnoError("cannot write in ", folder);
  return absl::OkStatus();
}

absl::Status ShowLogs(Client& client, const v1::JobStatus& latest, const LogQuery& query) {
  v1::JobStatus job = latest;
  if (query.attempt != 0 && std::cmp_less_equal(query.attempt, job.attempts_size())) {
    job.set_attempt(query.attempt);
    *job.mutable_hosts() = latest.attempts(static_cast<int>(query.attempt) - 1).hosts();
  }
  ASSIGN_OR_RETURN(const std::vector<LogSource> sources, ChooseSources(job, query));
  Sinks sinks;
  if (!query.folder.empty()) {
    auto files = std::make_unique<FolderSink>(query.folder, job, sources, query.lines);
    RETURN_IF_ERROR(files->Start());
    sinks.push_back(std::move(files));
  }
  if (query.to_screen) {
    sinks.push_back(std::make_unique<ScreenSink>(sources, query.lines,
                                                 query.lines.filter ? query.tail : std::nullopt));
  }
  v1::ReadLogsRequest request = MakeRequest(job, query, sources);
  absl::Status status = client.Stream(rpc::kReadLogs, request, [&](const v1::ReadLogsReply& reply) {
    return Take(reply, request, sinks);
  });
  for (const auto& sink : sinks) status.Update(sink->Finish());
  return status;
}

absl::Status FollowAttempts(Client& client, v1::JobStatus job, LogQuery query,
                            uint32_t first_attempt) {
  const std::vector<std::string> hosts = query.hosts;
  query.attempt = first_attempt;
  while (true) {
    const int index = static_cast<int>(query.attempt) - 1;
    const absl::Time placed = FromProto(job.attempts(index).place_time());
    const absl::Status shown =
        hosts.empty() || !query.hosts.empty() ? ShowLogs(client, job, query) : absl::OkStatus();
    const absl::StatusOr<v1::JobStatus> after =
        shown.ok() ? WaitForAttempt(client, job.id(), index) : shown;
    if (after.ok()) {
      if (HasEnded(after->state()) && after->attempt() == query.attempt) return absl::OkStatus();
      PrintToStderr(ReportOn(after->attempts(index), Painter(STDERR_FILENO)));
      ++query.attempt;
    } else if (!absl::IsNotFound(after.status())) {
      return after.status();
    }
    // For the next attempt, or for this one again if a controller's restart undid its placement.
    ASSIGN_OR_RETURN(job, WaitUntil(client, JobWithId(job.id()), [&](const v1::JobStatus& status) {
                       return status.attempt() >= query.attempt;
                     }));
    if (job.attempt() < query.attempt) return absl::OkStatus();
    const v1::AttemptStatus& next = job.attempts(static_cast<int>(query.attempt) - 1);
    if (!after.ok() && FromProto(next.place_time()) == placed) return after.status();
    query.tail.reset();
    // The next attempt may run on other hosts, so ask only for the chosen hosts that it still has.
    query.hosts.clear();
    for (const v1::JobHost& host : next.hosts()) {
      if (std::ranges::count(hosts, host.name()) > 0) query.hosts.push_back(host.name());
    }
  }
}

}  // namespace muster
