// Naming a job to the controller, submitting one, and waiting for it.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "ctl/client/client.h"

namespace muster {

// An id, a name, or "" for the caller's latest job.
v1::JobRef ParseJobRef(const std::string& text);
v1::JobRef JobWithId(uint64_t id);

v1::CancelRequest CancelOf(v1::JobRef job, bool now = false);

// Returns the job's id. Any upload must have been sent.
absl::StatusOr<uint64_t> SubmitJob(Client& client, const v1::JobSpec& spec);

// Returns the job's status as soon as `reached` accepts it or the job has ended. Meanwhile it says
// what a queued job is waiting for.
absl::StatusOr<v1::JobStatus> WaitUntil(Client& client, const v1::JobRef& job,
                                        const std::function<bool(const v1::JobStatus&)>& reached);

absl::StatusOr<v1::JobStatus> WaitForEnd(Client& client, const v1::JobRef& job);

}  // namespace muster
