// accelerate launch. It turns its config and flags into dozens of variables, differently in each
// release. So Muster runs the real one once a host, on a script that only records them.
#include "absl/strings/str_join.h"

#include "common/base/status.h"
#include "common/input/yaml.h"
#include "common/job/script.h"
#include "ctl/launchers/accelerate_prepare.sh.h"
#include "ctl/launchers/accelerate_worker.sh.h"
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

// Reads the config only to warn. The hosts read it themselves, so it need not be on this machine.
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
      .prepare = absl::StrCat(AssignTypedWords("__flags", absl::StrJoin(flags.forwarded, " ")),
                              Assign("__least", multi_gpu ? "2" : "1"), kAcceleratePrepareSh),
      .before_worker = OnOneLine(kAccelerateWorkerSh)};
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
