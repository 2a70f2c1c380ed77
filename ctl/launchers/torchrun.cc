// torchrun, python -m torch.distributed.run, and the older torch.distributed.launch.
#include <algorithm>

#include "absl/strings/ascii.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/script.h"
#include "ctl/launchers/adapter.h"
#include "ctl/launchers/key_filler.h"
#include "ctl/launchers/torchrun_prepare.sh.h"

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

constexpr auto kHostVariables = std::to_array<LauncherVariable>({
    {"PET_NNODES", kHostCount},
    {"PET_NPROC_PER_NODE", kRanksPerHost},
    {"PET_MASTER_PORT", kPort},
    {"PET_MASTER_ADDR", kReplaced},
    {"PET_NODE_RANK", kReplaced},
});

std::string MainName(const LauncherFlag& flag) { return SplitList(flag.names)[0]; }

// torchrun takes a flag that the line lacks from a variable: --nnodes from PET_NNODES.
std::string VariableFor(const LauncherFlag& flag) {
  return "PET_" + absl::AsciiStrToUpper(MainName(flag).substr(2));
}

bool StandsForFlag(const Word& value, const LauncherFlag& flag, const ParsedFlags& flags) {
  constexpr std::array kWithoutVariable = {"--use_env", "--logs_specs", "--numa_binding"};
  const std::string name = MainName(flag);
  return !flags.named.contains(name) && std::ranges::count(kWithoutVariable, name) == 0 &&
         !value.text.empty() && (flag.takes_value || value.text != "0");
}

absl::Status ApplyJobsVariable(const LauncherFlag& flag, const Word& value, ParsedFlags& flags,
                               JobDraft& draft) {
  const bool applies = StandsForFlag(value, flag, flags);
  flags.named.insert(MainName(flag));
  if (!applies) return absl::OkStatus();
  if (flag.meaning != kOwn) return ApplyMeaning(VariableFor(flag), value, flag.meaning, draft);
  if (!flag.takes_value) {
    RETURN_IF_ERROR(Annotate(ParseNumber(value.text, 0, 1).status(), VariableFor(flag)));
  }
  flags.own[MainName(flag)] = value;
  return absl::OkStatus();
}

void ApplyShellsVariable(const LauncherFlag& flag, ParsedFlags& flags, JobDraft& draft) {
  const std::string name = VariableFor(flag);
  const std::optional<Word> value = ShellVariable(name, draft);
  if (!value || !StandsForFlag(*value, flag, flags)) return;
  if (MainName(flag) == "--standalone") {
    ApplyFallback(name, {.text = "1"}, kHostCount, "your shell", draft);
  } else if (flag.meaning == kOwn) {
    flags.own[MainName(flag)] = *value;
    draft.warnings.push_back(absl::StrCat("took ", name, "=", value->text, " from your shell"));
  } else {
    ApplyFallback(name, *value, flag.meaning, "your shell", draft);
  }
}

absl::StatusOr<Replacement> Replace(const Invocation& line, JobDraft& draft) {
  ASSIGN_OR_RETURN(ParsedFlags flags,
                   ApplyFlags(line.words, kFlags, /*forward_unknown=*/false, draft));
  // The shell's variables come last, since they only fill what the job leaves open.
  for (const LauncherFlag& flag : kFlags) {
    const auto value = line.variables.find(VariableFor(flag));
    if (value == line.variables.end()) continue;
    RETURN_IF_ERROR(ApplyJobsVariable(flag, value->second, flags, draft));
  }
  if (flags.own.contains("--standalone")) {
    RETURN_IF_ERROR(FillHostCount("--standalone", 1, draft.spec));
  }
  for (const LauncherFlag& flag : kFlags) ApplyShellsVariable(flag, flags, draft);
  Replacement replacement{.prepare = kTorchrunPrepareSh};
  for (const auto& [flag, variable] :
       {std::pair("--rdzv_id", "TORCHELASTIC_RUN_ID"), std::pair("--role", "ROLE_NAME")}) {
    if (!flags.own.contains(flag)) continue;
    replacement.before_worker += AssignTypedWord(variable, flags.own[flag].raw);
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
          .replace = Replace,
          .host_variables = kHostVariables};
}

}  // namespace muster
