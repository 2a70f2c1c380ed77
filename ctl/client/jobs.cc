#include "ctl/client/jobs.h"

#include "absl/strings/numbers.h"

#include "common/base/random.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "ctl/view/terminal.h"

namespace muster {

v1::JobRef ParseJobRef(const std::string& text) {
  if (uint64_t id = 0; absl::SimpleAtoi(text, &id) && id != 0) return JobWithId(id);
  v1::JobRef ref;
  ref.set_name(ValidUtf8Length(text) == text.size() ? text : Printable(text));
  return ref;
}

v1::JobRef JobWithId(uint64_t id) {
  v1::JobRef ref;
  ref.set_id(id);
  return ref;
}

v1::CancelRequest CancelOf(v1::JobRef job, bool now) {
  v1::CancelRequest request;
  *request.mutable_job() = std::move(job);
  request.set_now(now);
  return request;
}

absl::StatusOr<uint64_t> SubmitJob(Client& client, const v1::JobSpec& spec) {
  v1::SubmitRequest request;
  *request.mutable_spec() = spec;
  request.set_request_id(RandomHex(16));
  ASSIGN_OR_RETURN(const v1::SubmitReply reply, client.Call(rpc::kSubmit, request));
  return reply.id();
}

absl::StatusOr<v1::JobStatus> WaitUntil(Client& client, const v1::JobRef& job,
                                        const std::function<bool(const v1::JobStatus&)>& reached) {
  v1::JobRef ref = job;
  v1::JobStatus latest;
  bool done = false;
  const absl::Status watched = client.Stream(rpc::kWatchJob, ref, [&](v1::JobStatus& status) {
    if (status.state() == v1::JobStatus::QUEUED && status.waiting_for() != latest.waiting_for()) {
      Say("job ", status.id(), " is queued, waiting for ", status.waiting_for());
    }
    latest = std::move(status);
    // Reconnect by id, because "the latest job" may by then be a different one.
    ref = JobWithId(latest.id());
    done = HasEnded(latest.state()) || reached(latest);
    return done ? absl::CancelledError() : absl::OkStatus();
  });
  if (done) return latest;
  return watched.ok() ? absl::InternalError("the controller stopped reporting on the job")
                      : watched;
}

absl::StatusOr<v1::JobStatus> WaitForEnd(Client& client, const v1::JobRef& job) {
  return WaitUntil(client, job, [](const v1::JobStatus&) { return false; });
}

}  // namespace muster
