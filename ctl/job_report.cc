#include "ctl/job_report.h"

#include <algorithm>

#include "absl/strings/str_split.h"

#include "common/job_spec.h"
#include "common/text.h"
#include "common/times.h"

namespace muster {
namespace {

using Status = v1::JobStatus;

std::string Headline(const Status& job, const Painter& paint) {
  const auto word = [&](absl::string_view text) { return paint(StyleOf(job.state()), text); };
  const std::string& message = job.cause().message();
  const std::string why = message.empty() ? "" : ": " + message;
  switch (job.state()) {
    case Status::QUEUED:
      return absl::StrCat("is ", word("queued"), ", waiting for ", job.waiting_for());
    case Status::PREPARING:
      return absl::StrCat("is ", word("preparing"), ", waiting for ", job.waiting_for());
    case Status::RUNNING:
      return absl::StrCat("has been ", word("running"), " for ", Elapsed(job));
    case Status::STOPPING:
      return absl::StrCat("is ", word("stopping"), why);
    case Status::SUCCEEDED:
      return absl::StrCat(word("succeeded"), " after ", Elapsed(job));
    case Status::CANCELLED:
      return absl::StrCat("was ", word(message.empty() ? "cancelled" : message), " after ",
                          Elapsed(job));
    default:
      return absl::StrCat(word("failed"), " after ", Elapsed(job), why);
  }
}

// What became of the ranks that are not to blame.
std::string Bystanders(const Status& job) {
  std::vector<uint32_t> failed;
  std::vector<uint32_t> done;
  size_t stopped = 0;
  for (const v1::RankStatus& rank : job.ranks()) {
    if (job.cause().has_rank() && job.cause().rank() == rank.rank()) continue;
    if (rank.state() == v1::RankStatus::EXITED)
      (rank.exit_code() == 0 ? done : failed).push_back(rank.rank());
    if (rank.state() == v1::RankStatus::STOPPED || rank.state() == v1::RankStatus::KILLED)
      ++stopped;
  }
  const auto ranks = [](const std::vector<uint32_t>& numbers) {
    return absl::StrCat(numbers.size() == 1 ? "Rank " : "Ranks ", FormatRanges(numbers));
  };
  std::string text;
  if (!failed.empty()) absl::StrAppend(&text, ranks(failed), " failed too.\n");
  if (!done.empty()) absl::StrAppend(&text, ranks(done), " had exited with status 0.\n");
  if (stopped > 0) {
    absl::StrAppend(&text, Count(stopped, job.cause().has_rank() ? "other rank" : "rank"),
                    stopped == 1 ? " was" : " were", " stopped.\n");
  }
  return text;
}

}  // namespace

absl::StatusOr<Status> WaitUntil(Client& client, const v1::JobRef& job,
                                 const std::function<bool(const Status&)>& reached) {
  v1::JobRef ref = job;
  Status latest;
  bool done = false;
  const absl::Status watched = client.Stream(rpc::kWatchJob, ref, [&](Status& status) {
    if (status.state() == Status::QUEUED && status.waiting_for() != latest.waiting_for()) {
      Say("job ", status.id(), " is queued, waiting for ", status.waiting_for());
    }
    latest = std::move(status);
    // After a break, the latest job may be another.
    ref = JobWithId(latest.id());
    done = HasEnded(latest.state()) || reached(latest);
    return done ? absl::CancelledError() : absl::OkStatus();
  });
  if (done) return latest;
  return watched.ok() ? absl::InternalError("the controller stopped reporting on the job")
                      : watched;
}

absl::StatusOr<Status> WaitForEnd(Client& client, const v1::JobRef& job) {
  return WaitUntil(client, job, [](const Status&) { return false; });
}

std::string ReportOn(const Status& job, const Painter& paint) {
  std::string report = absl::StrCat("job ", job.id(), " ", Headline(job, paint), "\n");
  for (const absl::string_view line :
       absl::StrSplit(job.cause().last_output(), '\n', absl::SkipEmpty())) {
    absl::StrAppend(&report, "  ", line, "\n");
  }
  if (job.state() != Status::SUCCEEDED) report += Bystanders(job);
  for (const std::string& note : job.notes()) absl::StrAppend(&report, note, "\n");
  return report;
}

std::string LogHint(const Status& job) {
  const v1::Cause& cause = job.cause();
  const std::string hint = absl::StrCat("Full output: ctl logs ", job.id());
  if (cause.has_rank()) return absl::StrCat(hint, " --rank ", cause.rank(), "\n");
  return cause.last_output().empty() ? "" : absl::StrCat(hint, " --host ", cause.host(), "\n");
}

std::string Elapsed(const Status& job) {
  const absl::Time end = job.has_end_time() ? FromProto(job.end_time()) : absl::Now();
  return ShortDuration(end -
                       FromProto(job.has_start_time() ? job.start_time() : job.submit_time()));
}

Style StyleOf(Status::State state) {
  if (state == Status::SUCCEEDED) return Style::kGreen;
  if (state == Status::FAILED) return Style::kRed;
  return state == Status::RUNNING ? Style::kCyan : Style::kYellow;
}

}  // namespace muster
