#include "controller/cluster/notice.h"

#include <algorithm>

#include "common/base/json.h"
#include "common/job/job_spec.h"
#include "common/job/task.h"

namespace muster {
namespace {

constexpr absl::Duration kTimeLimit = absl::Minutes(5);

}  // namespace

v1::JobSpec MakeNotice(const v1::JobRecord& job, const v1::JobStatus& status) {
  const v1::JobSpec& original = job.spec();
  const std::string command = CommandText(original.notify());
  // A missing venv may be the very failure to report, so it must not stop the notice too.
  const bool prepared = status.cause().kind() != v1::Cause::PREPARE_FAILED;
  v1::JobSpec spec =
      MakeTask(original, {.name = "notify",
                          .typed = command,
                          .script = command,
                          .scope = prepared ? Task::Scope::kActivation : Task::Scope::kVariables,
                          .time_limit = kTimeLimit,
                          .stop_grace = kDefaultStopGrace});

  v1::Notice& notice = *spec.mutable_notice();
  notice.set_job_id(job.id());
  notice.set_attempt(status.attempt());
  notice.set_input(ToJson(status));
  const std::string& at_fault = status.cause().host();
  for (const v1::JobHost& host : status.hosts()) {
    if (host.name() != at_fault) notice.add_hosts(host.name());
  }
  if (!at_fault.empty()) notice.add_hosts(at_fault);
  if (status.hosts().empty()) {
    for (const v1::HostRequest& host : original.hosts()) notice.add_hosts(host.name());
  }
  return spec;
}

}  // namespace muster
