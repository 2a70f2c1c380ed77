#include "controller/cluster/notice.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/job_spec.h"

namespace muster {
namespace {

constexpr absl::Duration kTimeLimit = absl::Minutes(5);

// The lack of that folder may be what there is to tell.
std::string EnterIfThere(absl::string_view workdir) {
  const bool at_home = absl::ConsumePrefix(&workdir, "~");
  return absl::StrCat("cd ", at_home ? "\"$HOME\"" : "", ShellQuote(workdir), " 2>/dev/null\n");
}

}  // namespace

v1::JobSpec MakeNotice(const v1::JobRecord& job, const v1::JobStatus& status) {
  const v1::JobSpec& original = job.spec();
  v1::JobSpec spec;
  spec.set_name("notify");
  spec.set_unlisted(true);
  spec.set_launcher("host");
  spec.set_workdir("/");
  spec.mutable_gpus()->set_count(0);
  spec.mutable_launch()->set_typed(CommandText(original.notify()));
  spec.mutable_command()->set_shell(EnterIfThere(original.workdir()) + spec.launch().typed());
  *spec.mutable_env() = original.env();
  *spec.mutable_inherited_env() = original.inherited_env();
  *spec.mutable_timeout() = ToProto(kTimeLimit);
  // So may the lack of these.
  if (status.cause().kind() != v1::Cause::PREPARE_FAILED) {
    spec.set_venv(original.venv());
    spec.set_conda(original.conda());
  }
  FillDefaults(spec);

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
