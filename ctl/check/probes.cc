#include "ctl/check/probes.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/job_spec.h"
#include "common/os/environment.h"
#include "ctl/client/jobs.h"

namespace muster {
namespace {

constexpr char kLimits[] = R"sh(
echo "fact memlock $(ulimit -l)"
echo "fact files $(ulimit -n)"
)sh";

// Nothing listens on the port, so a refusal shows that packets get there and back.
constexpr char kHost[] = R"sh(
echo "fact shm $(df -Pk /dev/shm | awk 'NR == 2 { print $2 }')"
echo "fact disk $(df -Pk "${TMPDIR:-/tmp}" | awk 'NR == 2 { print $4 }')"
if [ -d /run/systemd/seats ] && ((UID >= 1000)) && [ ! -e "/var/lib/systemd/linger/$USER" ]; then
  answer=$(busctl get-property org.freedesktop.login1 /org/freedesktop/login1 \
    org.freedesktop.login1.Manager RemoveIPC 2>/dev/null)
  [ "$answer" != "b true" ] || echo "fact remove_ipc yes"
fi
echo "fact unreached" $(
  for peer in $PEERS; do
    { said=$(LC_ALL=C timeout 3 bash -c 'exec 3<>"/dev/tcp/$0/$MASTER_PORT"' "$peer" 2>&1) ||
      [[ $said == *refused* ]] || echo "$peer"; } &
  done
  wait
)
)sh";

constexpr char kFindPython[] = R"sh(
python=${MUSTER_PYTHON:-$(type -P "$JOB_PYTHON" || type -P python || type -P python3)}
)sh";

// Without importing the frameworks, which takes many seconds.
constexpr char kVersions[] = R"sh(
echo "fact disk $(df -Pk . | awk 'NR == 2 { print $4 }')"
[ -z "$python" ] || "$python" -c '
import platform
from importlib import metadata
print("fact python", platform.python_version())
found = []
for name in "torch accelerate deepspeed transformers ms-swift paddlepaddle paddlepaddle-gpu".split():
    try:
        found.append(name + " " + metadata.version(name))
    except metadata.PackageNotFoundError:
        pass
print("fact frameworks", ", ".join(found))'
)sh";

// The bandwidth is NCCL's "bus bandwidth", which can be compared with a link's speed.
constexpr char kAllReduce[] = R"sh(
exec "$python" -c '
import os, time
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
if "PADDLE_TRAINER_ID" in os.environ:
    import paddle as framework
    from paddle import distributed
    distributed.init_parallel_env()
    on_gpu = framework.get_device() != "cpu"
    backend = "paddle"
    ones = lambda count: framework.ones([count])
else:
    import torch
    from torch import distributed
    if os.environ.get("ASCEND_RT_VISIBLE_DEVICES"):
        import torch_npu
    kind = "npu" if hasattr(torch, "npu") else "cuda"
    count = getattr(torch, kind).device_count()
    on_gpu = count >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = kind + ":" + os.environ["LOCAL_RANK"] if on_gpu else "cpu"
    if on_gpu:
        getattr(torch, kind).set_device(device)
    backend = {"cuda": "nccl", "npu": "hccl"}[kind] if on_gpu else "gloo"
    distributed.init_process_group(backend)
    ones = lambda count: torch.ones(count, device=device)
count = 1 << (26 if on_gpu else 21)
times = []
for _ in range(4):
    values = ones(count)
    start = time.perf_counter()
    distributed.all_reduce(values)
    total = float(values[-1])
    times.append(time.perf_counter() - start)
    assert total == size, f"the sum is {total}, not {size}"
if rank == 0:
    rate = 4 * count / min(times) * 2 * (size - 1) / size / 1e9
    shared = f"{size} ranks agree over {backend}, at {rate:.2f} GB/s"
    print("fact all_reduce", shared if size > 1 else f"{backend} starts; one rank has no peer")
if backend != "paddle":
    distributed.destroy_process_group()'
)sh";

v1::JobSpec AsProbe(v1::JobSpec spec, const std::string& script) {
  const std::string program =
      spec.command().has_argv() ? spec.command().argv().words(0) : spec.launch().program();
  AddVariable(*spec.mutable_env(), "JOB_PYTHON", IsPython(program) ? program : "python");
  spec.set_name("check");
  spec.set_unlisted(true);
  spec.clear_restarts();
  spec.clear_notify();
  spec.clear_hang_timeout();
  spec.mutable_launch()->set_program(program);
  spec.mutable_launch()->set_typed("ctl check");
  spec.mutable_command()->set_shell(script);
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
  AddVariable(*spec.mutable_env(), "PEERS", absl::StrJoin(peers, " "));
  return AsProbe(spec, absl::StrCat(kLimits, kHost));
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
  return AsProbe(spec, absl::StrCat(kLimits, kFindPython, kVersions));
}

v1::JobSpec AllReduceProbe(v1::JobSpec spec) {
  if (spec.launcher() != "paddle") spec.set_launcher("torch");
  return AsProbe(spec, absl::StrCat(kFindPython, kAllReduce));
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
