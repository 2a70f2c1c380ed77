// torchrun, python -m torch.distributed.run, and the older torch.distributed.launch.
#include "common/base/status.h"
#include "ctl/launchers/adapter.h"
#include "ctl/launchers/key_filler.h"

namespace muster {
namespace {

using enum Meaning;

constexpr auto kFlags = std::to_array<LauncherFlag>({
    {"--nnodes", kHostCount},
    {"--nproc_per_node", kRanksPerHost},
    {"--master_port", kPort},
    {"--rdzv_endpoint", kEndpoint},
    {"--master_addr", kReplaced},
    {"--node_rank", kReplaced},
    {"--local_addr", kReplaced},
    {"--rdzv_backend", kIgnored},
    {"--rdzv_conf", kIgnored},
    {"--monitor_interval", kIgnored},
    {"--start_method", kIgnored},
    {"--log_dir", kLogging},
    {"--redirects -r", kLogging},
    {"--tee -t", kLogging},
    {"--local_ranks_filter", kLogging},
    {"--max_restarts", kRestarts},
    {"--run_path", kRefused, kSwitch},
    {"--virtual_local_rank", kRefused, kSwitch},
    {"--numa_binding", kRefused},
    {"--logs_specs", kRefused},
    {"--event_log_handler", kRefused},
    {"--signals_to_handle", kRefused},
    {"--shutdown_timeout", kRefused},
    {"--duplicate_stdout_filters", kRefused},
    {"--duplicate_stderr_filters", kRefused},
    {"--standalone", kOwn, kSwitch},
    {"--module -m", kOwn, kSwitch},
    {"--no_python", kOwn, kSwitch},
    {"--use_env", kOwn, kSwitch},
    {"--rdzv_id", kOwn},
    {"--role", kOwn},
});

absl::StatusOr<Replacement> Replace(const Invocation& line, JobDraft& draft) {
  ASSIGN_OR_RETURN(ParsedFlags flags,
                   ApplyFlags(line.words, kFlags, /*forward_unknown=*/false, draft));
  if (flags.own.contains("--standalone")) {
    RETURN_IF_ERROR(FillHostCount("--standalone", 1, draft.spec));
  }
  Replacement replacement{.prepare = "MUSTER_PYTHON=${PYTHON_EXEC:-$MUSTER_PYTHON}\n"};
  for (const auto& [flag, variable] :
       {std::pair("--rdzv_id", "TORCHELASTIC_RUN_ID"), std::pair("--role", "ROLE_NAME")}) {
    if (!flags.own.contains(flag)) continue;
    absl::StrAppend(&replacement.before_worker, variable, "=", flags.own[flag].raw, "; ");
  }
  const bool passes_rank =
      line.module == "torch.distributed.launch" && !flags.own.contains("--use_env");
  RETURN_IF_ERROR(RunScript(flags, passes_rank ? "--local-rank=$LOCAL_RANK" : "", replacement));
  return replacement;
}

}  // namespace

Adapter TorchrunAdapter() {
  return {.name = "torchrun",
          .programs = "torchrun",
          .modules = "torch.distributed.run torch.distributed.launch",
          .replace = Replace};
}

}  // namespace muster
