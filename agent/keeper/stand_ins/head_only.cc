#include "agent/keeper/stand_ins/head_only.h"

#include "agent/keeper/stand_ins/keeper_connection.h"
#include "common/base/status.h"

namespace muster {

absl::Status RequireHead(const JobView& job, absl::string_view what) {
  if (!job.runs_on_every_host || job.hosts.size() == 1) return absl::OkStatus();
  const std::string why =
      absl::StrCat("the script runs ", what, ", but `launcher: script` already runs it on each of ",
                   job.hosts.size(), " hosts; set `launcher: head`, which runs it once");
  RETURN_IF_ERROR(Annotate(FailJob(job.hook, why), why));
  return Refused(why);
}

}  // namespace muster
