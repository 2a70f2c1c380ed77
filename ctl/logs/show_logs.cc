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
#include "ctl/logs/log_sources.h"
#include "ctl/view/job_report.h"

namespace muster {
namespace {

using Sinks = std::vector<std::unique_ptr<LogSink>>;

const v1::AttemptStatus& AttemptOf(const v1::JobStatus& job, uint32_t number) {
  return job.attempts(static_cast<int>(number) - 1);
}

v1::ReadLogsRequest MakeRequest(const v1::JobStatus& job, const LogQuery& query) {
  v1::ReadLogsRequest request;
  request.set_job_id(job.id());
  request.set_attempt(query.attempt);
  *request.mutable_place_time() = AttemptOf(job, query.attempt).place_time();
  request.set_follow(query.follow);
  // With a filter, the tail is of the lines that match, and only the screen can count those.
  if (query.tail && !query.lines.filter) request.set_tail(*query.tail);
  if (query.since) *request.mutable_since() = ToProto(*query.since);
  return request;
}

// Returns the job's status, or NOT_FOUND if a controller's restart has undone the placement that is
// being read.
absl::StatusOr<v1::JobStatus> FetchAgain(Client& client, const v1::ReadLogsRequest& request) {
  ASSIGN_OR_RETURN(v1::JobStatus job, client.Call(rpc::kGetJob, JobWithId(request.job_id())));
  if (std::cmp_greater(request.attempt(), job.attempts_size()) ||
      FromProto(AttemptOf(job, request.attempt()).place_time()) !=
          FromProto(request.place_time())) {
    return absl::NotFoundError(absl::StrCat("job ", job.id(), " has been placed anew"));
  }
  return job;
}

// A script's launchers decide how many ranks there are. A status does not name the job's launcher,
// so this goes by whether the ranks have changed before, or are yet to start.
bool MayGainRanks(const v1::JobStatus& job, const v1::AttemptStatus& attempt) {
  const auto is_pending = [](const v1::RankStatus& rank) {
    return rank.state() == v1::RankStatus::PENDING;
  };
  return !attempt.has_end_time() && !HasEnded(job.state()) &&
         (attempt.layout_number() > 0 || std::ranges::all_of(job.ranks(), is_pending));
}

// Waits while the chosen ranks may yet appear, and keeps `job` up to date meanwhile. It returns no
// sources if the attempt ended without those ranks, and another may have them.
absl::StatusOr<std::vector<LogSource>> AwaitSources(Client& client, const LogQuery& query,
                                                    const v1::ReadLogsRequest& request,
                                                    v1::JobStatus& job) {
  for (bool waited = false;; waited = true) {
    const v1::AttemptStatus& attempt = AttemptOf(job, query.attempt);
    std::vector<LogSource> sources = ChooseSources(attempt, query);
    absl::Status valid = CheckRanksChosen(job.id(), attempt, query, sources);
    const bool has_begun = request.has_layout_number();
    if (valid.ok() || (query.follow && !sources.empty() && attempt.layout_number() > 0)) {
      return sources;
    }
    if (!query.follow || !MayGainRanks(job, attempt)) {
      const bool goes_on = !HasEnded(job.state()) || query.attempt < job.attempt();
      if (has_begun || (waited && attempt.has_end_time() && goes_on)) return sources;
      return valid;
    }
    if (!waited) Say(valid.message(), " so far. Waiting for more ranks to start");
    absl::SleepFor(absl::Milliseconds(200));
    ASSIGN_OR_RETURN(job, FetchAgain(client, request));
  }
}

// Passes a reply on, and leaves `request` asking for what comes after it.
absl::Status Take(const v1::ReadLogsReply& reply, const LogQuery& query,
                  v1::ReadLogsRequest& request, const Sinks& sinks) {
  auto& next_sequence = *request.mutable_resume();
  for (const auto& [source, start] : reply.starts()) next_sequence[source] = start;
  request.clear_tail();
  request.clear_since();
  for (const v1::LogChunk& chunk : reply.chunks()) {
    uint64_t& expected = next_sequence[chunk.source()];
    const uint64_t lost = chunk.sequence() - std::min(expected, chunk.sequence());
    for (const auto& sink : sinks) sink->Add(chunk, lost);
    if (query.notes_shown != nullptr && chunk.stream() == v1::LogChunk::NOTE) {
      *query.notes_shown += chunk.data();
    }
    expected =
        LogRecord{.stream = chunk.stream(), .sequence = chunk.sequence(), .data = chunk.data()}
            .next_sequence();
  }
  for (const auto& sink : sinks) RETURN_IF_ERROR(sink->Flush(reply.caught_up()));
  return absl::OkStatus();
}

// The controller ends a reading with ABORTED when the attempt's ranks change. The next one resumes
// each source where it was, and reads new ones from their start.
absl::Status ReadEveryLayout(Client& client, v1::JobStatus job, const LogQuery& query,
                             const Sinks& sinks) {
  v1::ReadLogsRequest request = MakeRequest(job, query);
  while (true) {
    ASSIGN_OR_RETURN(const std::vector<LogSource> sources,
                     AwaitSources(client, query, request, job));
    if (sources.empty()) return absl::OkStatus();
    for (const auto& sink : sinks) RETURN_IF_ERROR(sink->SetSources(sources));
    request.clear_sources();
    for (const LogSource& source : sources) request.add_sources(source.id);
    request.set_layout_number(AttemptOf(job, query.attempt).layout_number());
    absl::Status status = client.Stream(
        rpc::kReadLogs, request,
        [&](const v1::ReadLogsReply& reply) { return Take(reply, query, request, sinks); });
    if (!absl::IsAborted(status)) return status;
    ASSIGN_OR_RETURN(job, FetchAgain(client, request));
  }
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

absl::Status ShowLogs(Client& client, v1::JobStatus job, LogQuery query) {
  if (query.attempt == 0) query.attempt = job.attempt();
  if (query.attempt > job.attempt()) {
    return Invalid("job ", job.id(), " has no attempt ", query.attempt, "; it has had ",
                   Count(job.attempt(), "attempt"));
  }
  RETURN_IF_ERROR(CheckHostsChosen(job.id(), AttemptOf(job, query.attempt), query));
  Sinks sinks;
  if (!query.folder.empty()) {
    sinks.push_back(std::make_unique<FolderSink>(query.folder, job, query.attempt, query.lines));
  }
  if (query.to_screen) {
    sinks.push_back(std::make_unique<ScreenSink>(query.lines,
                                                 query.lines.filter ? query.tail : std::nullopt,
                                                 /*shows_services=*/!query.services.empty()));
  }
  absl::Status status = ReadEveryLayout(client, std::move(job), query, sinks);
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
