#include "ctl/check/probes.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/job_spec.h"
#include "common/job/launcher.h"
#include "common/job/script.h"
#include "ctl/check/all_reduce.py.h"
#include "ctl/check/choose_python.sh.h"
#include "ctl/check/probe_all_reduce.sh.h"
#include "ctl/check/probe_host.sh.h"
#include "ctl/check/probe_job.sh.h"
#include "ctl/check/probe_limits.sh.h"
#include "ctl/check/versions.py.h"
#include "ctl/client/jobs.h"

namespace muster {
namespace {

v1::JobSpec AsProbe(v1::JobSpec spec, const std::string& script) {
  const std::string program =
      spec.command().has_argv() ? spec.command().argv().words(0) : spec.launch().program();
  spec.set_name("check");
  spec.set_unlisted(true);
  spec.clear_restarts();
  spec.clear_notify();
  spec.clear_hang_timeout();
  spec.mutable_launch()->set_program(program);
  spec.mutable_launch()->set_typed("ctl check");
  spec.mutable_command()->set_shell(Assign("__job_python", IsPython(program) ? program : "python") +
                                    script);
  *spec.mutable_stop_grace() = ToProto(absl::Seconds(1));
  *spec.mutable_timeout() = ToProto(FromProto(spec.prepare_timeout()) + absl::Minutes(3));
  return spec;
}

absl::StatusOr<ProbeResult> Collect(Client& client, uint64_t id) {
  ASSIGN_OR_RETURN(v1::JobStatus job, client.Call(rpc::kGetJob, JobWithId(id)));
  if (job.state() == v1::JobStatus::QUEUED) {
    RETURN_IF_ERROR(client.Call(rpc::kCancel, CancelOf(JobWithId(id))).status());
    return ProbeResult{.failure = kNoRoom};
  }
  ASSIGN_OR_RETURN(job, WaitForEnd(client, JobWithId(id)));
  ProbeResult result;
  if (job.state() != v1::JobStatus::SUCCEEDED) {
    const std::string& output = job.cause().last_output();
    result.failure = absl::StrCat(job.cause().message(), output.empty() ? "" : "\n", output);
  }
  v1::ReadLogsRequest request;
  request.set_job_id(id);
  request.set_attempt(job.attempt());
  request.add_sources(0);
  request.set_tail(100);
  std::string output;
  RETURN_IF_ERROR(client.Stream(rpc::kReadLogs, request, [&](const v1::ReadLogsReply& reply) {
    for (const v1::LogChunk& chunk : reply.chunks()) {
      if (chunk.stream() == v1::LogChunk::STDOUT) output += chunk.data();
    }
    return absl::OkStatus();
  }));
  for (absl::string_view line : absl::StrSplit(output, '\n')) {
    if (!absl::ConsumePrefix(&line, "fact ")) continue;
    const std::pair<std::string, std::string> fact = absl::StrSplit(line, absl::MaxSplits(' ', 1));
    result.facts[fact.first] = Printable(fact.second);
  }
  return result;
}

}  // namespace

v1::JobSpec HostProbe(const std::string& host, const std::vector<std::string>& peers) {
  v1::JobSpec spec;
  spec.add_hosts()->set_name(host);
  spec.mutable_gpus()->set_count(0);
  spec.set_launcher("host");
  spec.set_workdir("/");
  return AsProbe(spec, absl::StrCat(Assign("__peers", absl::StrJoin(peers, " ")), kProbeLimitsSh,
                                    kProbeHostSh));
}

v1::JobSpec JobProbe(const v1::Assignment& assignment, bool take_gpus) {
  v1::JobSpec spec = assignment.spec();
  spec.clear_host_count();
  spec.clear_master_addr();
  spec.clear_master_port();
  spec.add_hosts()->set_name(assignment.host().name());
  spec.mutable_gpus()->set_count(0);
  if (take_gpus && !assignment.host().gpu_ids().empty()) {
    *spec.mutable_gpus()->mutable_ids()->mutable_ids() = assignment.host().gpu_ids();
  }
  spec.set_launcher("host");
  return AsProbe(spec, absl::StrCat(Assign("__code", kVersionsPy), kProbeLimitsSh, kChoosePythonSh,
                                    kProbeJobSh));
}

v1::JobSpec AllReduceProbe(v1::JobSpec spec) {
  spec.set_launcher(LauncherOf(spec).framework);
  return AsProbe(spec,
                 absl::StrCat(Assign("__code", kAllReducePy), kChoosePythonSh, kProbeAllReduceSh));
}

absl::StatusOr<std::vector<ProbeResult>> RunProbes(Client& client,
                                                   const std::vector<v1::JobSpec>& probes) {
  std::vector<absl::StatusOr<uint64_t>> ids;
  ids.reserve(probes.size());
  for (const v1::JobSpec& probe : probes) ids.push_back(SubmitJob(client, probe));
  std::vector<ProbeResult> results;
  for (const absl::StatusOr<uint64_t>& id : ids) {
    ASSIGN_OR_RETURN(results.emplace_back(),
                     id.ok() ? Collect(client, *id)
                             : ProbeResult{.failure = std::string(id.status().message())});
  }
  return results;
}

}  // namespace muster
