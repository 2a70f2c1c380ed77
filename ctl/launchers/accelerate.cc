// accelerate launch. It turns its config and flags into dozens of variables, differently in each
// release. So Muster runs the real one once a host, on a script that only records them.
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

#include "common/base/status.h"
#include "common/input/yaml.h"
#include "ctl/launchers/adapter.h"

namespace muster {
namespace {

using enum Meaning;

// Any other flag has a value, and is forwarded.
constexpr auto kFlags = std::to_array<LauncherFlag>({
    {"--num_machines", kHostCount},
    {"--num_processes", kTotalRanks},
    {"--gpu_ids", kGpuIds},
    {"--main_process_port", kPort},
    {"--main_process_ip", kReplaced},
    {"--machine_rank", kReplaced},
    {"--same_network", kIgnored, kSwitch},
    {"--rdzv_backend", kIgnored},
    {"--rdzv_conf", kIgnored},
    {"--monitor_interval", kIgnored},
    {"--deepspeed_multinode_launcher", kIgnored},
    {"--log_dir", kLogging},
    {"--tee -t", kLogging},
    {"--max_restarts", kRestarts},
    {"--role", kRefused},
    {"--tpu --tpu_cluster --no_tpu_cluster --tpu_use_sudo", kRefused, kSwitch},
    {"--mpirun_hostfile --deepspeed_hostfile --deepspeed_inclusion_filter "
     "--deepspeed_exclusion_filter --aws_access_key_id --aws_secret_access_key",
     kRefused},
    {"--config_file", kOwn},
    {"--multi_gpu", kOwn, kSwitch},
    {"--module -m", kOwn, kSwitch},
    {"--no_python", kOwn, kSwitch},
    {"--cpu --quiet -q --debug --enable_cpu_affinity --downcast_bf16 --use_deepspeed --use_fsdp "
     "--use_megatron_lm --use_parallelism_config --dynamo_use_fullgraph --dynamo_use_dynamic "
     "--dynamo_use_regional_compilation --fp8_use_autocast_during_eval",
     kForwarded, kSwitch},
});

// $0 is the user's flags and $1 the least number of processes that they allow. The record holds
// secrets, so it has no name on disk.
constexpr char kProbe[] = R"sh(
__record=$$(mktemp)
exec 9<>"$$__record"
rm "$$__record"
__use_cpu=$${ACCELERATE_USE_CPU-}
if ! __said=$$(env -u RANK -u LOCAL_RANK -u WORLD_SIZE "$$MUSTER_PYTHON" -m accelerate.commands.launch \
  $0 --num_machines 1 --machine_rank 0 --gpu_ids all --rdzv_backend static --max_restarts 0 \
  --num_processes $$((MUSTER_RANKS_PER_HOST > $1 ? MUSTER_RANKS_PER_HOST : $1)) \
  --main_process_port 0 --no_python \
  /bin/sh -c '[ "$${LOCAL_RANK:-0}" != 0 ] || env -0 >"$$0"' "/proc/$$$$/fd/9" 2>&1); then
  echo "$$__said" >&2
  exit 1
fi
__alone=$$((MUSTER_NUM_MACHINES * MUSTER_RANKS_PER_HOST == 1))
__grouped=0
while IFS= read -r -d '' __entry; do
  [[ $$__entry != LOCAL_RANK=* ]] || __grouped=1
  [[ ! $$__entry =~ ^[A-Za-z][A-Za-z0-9_]*= ]] || export "$$__entry"
done <&9
[ -z "$$__use_cpu" ] || export ACCELERATE_USE_CPU=$$__use_cpu
if ((__alone)); then
  ((__grouped)) || export MUSTER_ALONE=1
elif ((MUSTER_GPUS_PER_HOST == 0)) && [ "$${ACCELERATE_USE_DEEPSPEED-}" != true ]; then
  # Without this, workers with no device each train alone, and say nothing.
  export ACCELERATE_USE_CPU=true
fi
)sh";

// Only for the warning. The hosts read the file themselves, and it need not be here.
void WarnAboutConfig(const Word& file, JobDraft& draft) {
  const absl::StatusOr<YamlRef> config = ReadYamlMap(LocalPath(file, draft).value_or(""));
  if (!config.ok()) return;
  std::vector<std::string> replaced;
  for (const auto& [key, value] : (*config)->entries) {
    for (const char* name : {"num_machines", "num_processes", "machine_rank", "main_process_ip",
                             "main_process_port", "gpu_ids"}) {
      if (key->text == name && !value->is_null && value->text != "all") replaced.emplace_back(name);
    }
  }
  if (replaced.empty()) return;
  draft.warnings.push_back(absl::StrCat("the job's own values replace these in ", file.text, ": ",
                                        absl::StrJoin(replaced, ", ")));
}

absl::StatusOr<Replacement> Replace(const Invocation& line, JobDraft& draft) {
  const bool has_subcommand = line.program.BaseName() == "accelerate";
  ASSIGN_OR_RETURN(ParsedFlags flags, ApplyFlags(line.words.subspan(has_subcommand ? 1 : 0), kFlags,
                                                 /*forward_unknown=*/true, draft));
  if (flags.own.contains("--config_file")) {
    WarnAboutConfig(flags.own["--config_file"], draft);
    flags.forwarded.push_back("--config_file " + flags.own["--config_file"].raw);
  }
  const bool multi_gpu = flags.own.contains("--multi_gpu");
  if (multi_gpu) flags.forwarded.emplace_back("--multi_gpu");
  Replacement replacement{
      .prepare = absl::Substitute(kProbe, absl::StrJoin(flags.forwarded, " "), multi_gpu ? 2 : 1),
      // As under accelerate itself, a single process sees no sign of a group and makes none.
      .before_worker = absl::StrCat(R"([ -z "${MUSTER_ALONE-}" ] || )", kLeaveGroup)};
  RETURN_IF_ERROR(RunScript(flags, "", replacement));
  return replacement;
}

}  // namespace

Adapter AccelerateAdapter() {
  return {.name = "accelerate",
          .programs = "accelerate",
          .modules = "accelerate.commands.launch",
          .subcommands = "launch",
          .replace = Replace};
}

}  // namespace muster
