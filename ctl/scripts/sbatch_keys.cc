#include "ctl/scripts/sbatch_keys.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/base/times.h"
#include "common/job/host_ranges.h"
#include "common/job/job_spec.h"
#include "common/job/queue_keys.h"
#include "common/os/files.h"
#include "common/os/signals.h"
#include "ctl/launchers/adapter.h"
#include "ctl/scripts/sbatch_counts.h"
#include "ctl/scripts/sbatch_options.h"

namespace muster {
namespace {

struct Refusal {
  const char* options;
  // A value that asks for nothing, and so is accepted.
  const char* harmless = nullptr;
  const char* fix;
};

constexpr auto kRefusals = std::to_array<Refusal>({
    {.options = "array",
     .fix = "submit it with --sweep SLURM_ARRAY_TASK_ID=1-5, or one index with --env "
            "SLURM_ARRAY_TASK_ID=N"},
    {.options = "dependency",
     .harmless = "",
     .fix = "remove the line, and submit with --after JOB"},
    {.options = "begin", .harmless = "now", .fix = "remove the line, and submit at that time"},
    {.options = "hold", .fix = "remove the line, and submit when the job is to start"},
    {.options = "test-only", .fix = "remove the line, and use --dry-run"},
    {.options = "container",
     .fix = "remove the --container lines, and give the job the keys image and mounts"},
    {.options = "wrap", .fix = "put that command in the script"},
    {.options = "input",
     .harmless = "/dev/null",
     .fix = "redirect the input in the script, with <"},
    {.options = "export-file", .fix = "pass those variables with --env"},
    {.options = "uid gid", .fix = "remove the line, and submit with that user's token"},
    {.options = "gpus-per-socket", .fix = "use --gpus-per-node"},
});

// The options that fill keys. An unknown option that is nearly one of these is a typing mistake.
constexpr char kKeyOptions[] =
    "nodes nodelist exclude job-name time gres gpus gpus-per-node gpus-per-task ntasks "
    "ntasks-per-node cpus-per-task chdir signal export";

bool HasVariable(const v1::JobSpec& spec, const std::string& name) {
  return std::ranges::count(spec.env(), name, &v1::Variable::name) > 0;
}

absl::Status CheckOption(const SbatchOption& option) {
  const std::string name = option.name.starts_with("container-") ? "container" : option.name;
  for (const Refusal& refusal : kRefusals) {
    const bool harmless = refusal.harmless != nullptr && option.value == refusal.harmless;
    if (Lists(refusal.options, name) && !harmless) {
      return option.Error("Muster cannot honour this; ", refusal.fix);
    }
  }
  if (IsSbatchOption(name) || name.size() == 1) return absl::OkStatus();
  std::vector<std::string> flags = SplitList(kKeyOptions);
  for (std::string& flag : flags) flag.insert(0, "--");
  const std::string suggestion = DidYouMean("--" + name, flags);
  return suggestion.empty() ? absl::OkStatus()
                            : option.Error("there is no such option", suggestion);
}

// Reads M, M:S, H:M:S, D-H, D-H:M or D-H:M:S. Zero means no limit.
absl::StatusOr<absl::Duration> ParseTimeLimit(const std::string& text) {
  if (Lists("unlimited infinite -1", absl::AsciiStrToLower(text))) return absl::ZeroDuration();
  const size_t dash = text.find('-');
  std::vector<std::string> parts = absl::StrSplit(text.substr(dash + 1), ':');
  if (dash == std::string::npos && parts.size() < 3) parts.insert(parts.begin(), "0");
  parts.insert(parts.begin(), dash == std::string::npos ? "0" : text.substr(0, dash));
  constexpr std::array<int64_t, 4> kSeconds = {86'400, 3'600, 60, 1};
  absl::Duration limit;
  for (size_t i = 0; i < parts.size(); ++i) {
    const absl::StatusOr<uint64_t> count = ParseNumber(parts[i], 0, UINT32_MAX);
    if (!count.ok() || i >= kSeconds.size()) {
      return Invalid("this is not a time such as 90, 12:00:00 or 2-00:00:00");
    }
    limit += absl::Seconds(kSeconds.at(i) * static_cast<int64_t>(*count));
  }
  // Slurm counts whole minutes.
  return std::min(absl::Ceil(limit, absl::Minutes(1)), kLongestDuration);
}

absl::Status FillTimeout(const SbatchOption& option, JobDraft& draft) {
  ASSIGN_OR_RETURN(const absl::Duration limit, ParseTimeLimit(option.value));
  if (limit > absl::ZeroDuration()) *draft.spec.mutable_timeout() = ToProto(limit);
  return absl::OkStatus();
}

// Reads [B:]SIGNAL[@SECONDS]. Slurm sends it that long before the time limit, so that the job can
// save its work. Muster's grace follows its timeout, which must therefore come that much sooner.
absl::Status FillStopSignal(const SbatchOption& option, JobDraft& draft) {
  const std::string text = option.value.substr(option.value.find(':') + 1);
  const std::vector<std::string> parts = absl::StrSplit(text, absl::MaxSplits('@', 1));
  ASSIGN_OR_RETURN(const int signal, ParseSignal(parts[0]));
  ASSIGN_OR_RETURN(const uint64_t seconds,
                   ParseNumber(parts.size() > 1 ? parts[1] : "60", 0, UINT16_MAX));
  v1::JobSpec& spec = draft.spec;
  spec.set_stop_signal(signal);
  if (spec.has_stop_grace()) return absl::OkStatus();
  const absl::Duration grace = absl::Seconds(seconds);
  *spec.mutable_stop_grace() = ToProto(grace);
  if (!draft.given_keys.contains("timeout") && FromProto(spec.timeout()) > grace) {
    *spec.mutable_timeout() = ToProto(FromProto(spec.timeout()) - grace);
  }
  return absl::OkStatus();
}

absl::Status FillWorkdir(const SbatchOption& option, JobDraft& draft) {
  if (option.value.empty() || IsPlaceholder(option.value)) return Invalid("it names no folder");
  // Muster's folder for an upload has no counterpart where the job was submitted.
  if (!draft.upload) AddSlurmVariable("SLURM_SUBMIT_DIR", draft.folder, draft.spec);
  const bool from_home = option.value == "~" || option.value.starts_with("~/");
  draft.spec.set_workdir(from_home ? option.value : AbsolutePath(option.value, draft.folder));
  return absl::OkStatus();
}

absl::Status FillExclude(const SbatchOption& option, JobDraft& draft) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandHosts(option.value));
  draft.spec.mutable_exclude()->Assign(names.begin(), names.end());
  return absl::OkStatus();
}

struct KeyOption {
  const char* option;
  const char* key;
  absl::Status (*fill)(const SbatchOption&, JobDraft&);
};

// The signal changes the timeout, so it comes after it.
constexpr auto kKeyFillers = std::to_array<KeyOption>({
    {.option = "time", .key = "timeout", .fill = FillTimeout},
    {.option = "signal", .key = "stop_signal", .fill = FillStopSignal},
    {.option = "chdir", .key = "workdir", .fill = FillWorkdir},
    {.option = "exclude", .key = "exclude", .fill = FillExclude},
});

// A name is only a label, so one that cannot be used is passed over.
void FillName(SbatchOptions& options, JobDraft& draft) {
  const SbatchOption* name = options.Take("job-name");
  if (name == nullptr || draft.given_keys.contains("name")) return;
  if (IsPlaceholder(name->value) || !CheckJobName(name->value).ok()) {
    options.PutBack(*name);
  } else {
    draft.spec.set_name(name->value);
  }
}

// Reads ALL, NONE, or a list of NAME and NAME=VALUE. Without ALL, the job gets only those listed.
absl::Status ApplyExport(const SbatchOption& option, JobDraft& draft) {
  bool all = false;
  for (const absl::string_view item : absl::StrSplit(option.value, ',', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(item, absl::MaxSplits('=', 1));
    const bool has_value = absl::StrContains(item, '=');
    all |= absl::EqualsIgnoreCase(item, "ALL");
    const auto shells = draft.submitter_env.find(parts.first);
    if (HasVariable(draft.spec, parts.first) ||
        (!has_value && shells == draft.submitter_env.end())) {
      continue;
    }
    v1::Variable& variable = *draft.spec.add_env();
    variable.set_name(parts.first);
    variable.set_value(has_value ? parts.second : shells->second);
    variable.set_secret(!has_value);
    RETURN_IF_ERROR(Annotate(CheckVariable(variable), option.place, ": --export"));
  }
  if (!all) draft.spec.clear_inherited_env();
  return absl::OkStatus();
}

// Sets the variables through which scripts read their options back.
void AddVariables(SbatchOptions& options, v1::JobSpec& spec) {
  for (const auto& [name, variable] : {std::pair("cpus-per-task", "SLURM_CPUS_PER_TASK"),
                                       std::pair("cpus-per-gpu", "SLURM_CPUS_PER_GPU")}) {
    const SbatchOption* option = options.Find(name);
    if (option == nullptr || !ParseNumber(option->value, 1, UINT32_MAX).ok()) continue;
    AddSlurmVariable(variable, options.Take(name)->value, spec);
  }
  // Muster's srun reads this one.
  if (const SbatchOption* binding = options.Find("gpu-bind");
      binding != nullptr && binding->value.ends_with("none")) {
    AddSlurmVariable("SLURM_GPU_BIND", options.Take("gpu-bind")->value, spec);
  }
  for (const auto& [name, variable] :
       {std::pair("partition", "SLURM_JOB_PARTITION"), std::pair("account", "SLURM_JOB_ACCOUNT"),
        std::pair("qos", "SLURM_JOB_QOS")}) {
    const SbatchOption* option = options.Find(name);
    if (option != nullptr) AddSlurmVariable(variable, option->value, spec);
  }
  for (const auto& [name, variable] :
       {std::pair("mem", "SLURM_MEM_PER_NODE"), std::pair("mem-per-cpu", "SLURM_MEM_PER_CPU"),
        std::pair("mem-per-gpu", "SLURM_MEM_PER_GPU")}) {
    const SbatchOption* option = options.Find(name);
    if (option == nullptr || option->value.empty()) continue;
    // Slurm's unit is the megabyte.
    const bool has_unit = !absl::ascii_isdigit(option->value.back());
    const absl::StatusOr<uint64_t> bytes = ParseSize(option->value + (has_unit ? "" : "M"));
    if (bytes.ok()) AddSlurmVariable(variable, absl::StrCat(*bytes >> 20U), spec);
  }
}

void WarnOfPassedOver(const SbatchOptions& options, JobDraft& draft) {
  std::vector<std::string> names;
  std::string advice;
  for (const SbatchOption* option : options.Untaken()) {
    names.push_back(Shortened((option->name.size() == 1 ? "-" : "--") + option->name, 40));
    if (option->name == "output") advice += "; 'ctl logs' has the output";
    if (option->name == "requeue") advice += "; to run again after a failure, set 'restarts'";
  }
  if (names.empty()) return;
  draft.warnings.push_back(absl::StrCat(
      "these #SBATCH options have no effect here: ", Printable(ListSome(names, 20)), advice));
}

}  // namespace

absl::Status ApplySbatchLines(const SbatchLines& lines, bool starts_tasks, JobDraft& draft) {
  SbatchOptions options(lines.options);
  // With an index given, the job is that one task of the array.
  if (HasVariable(SpecOfPoint(draft.spec, 1, 0), "SLURM_ARRAY_TASK_ID")) options.Take("array");
  for (const SbatchOption* option : options.Untaken()) RETURN_IF_ERROR(CheckOption(*option));

  RETURN_IF_ERROR(ApplySbatchCounts(options, starts_tasks, draft));
  if (const SbatchOption* exported = options.Take("export")) {
    RETURN_IF_ERROR(ApplyExport(*exported, draft));
  }
  for (const auto& [name, key, fill] : kKeyFillers) {
    const SbatchOption* option = options.Take(name);
    if (option == nullptr || draft.given_keys.contains(key)) continue;
    const absl::Status filled = fill(*option, draft);
    if (!filled.ok()) return BadValue(*option, filled.message(), key);
  }
  FillName(options, draft);
  AddVariables(options, draft.spec);
  // A job runs again only if `restarts` says so.
  options.Take("no-requeue");
  if (draft.spec.has_restarts()) options.Take("requeue");

  WarnOfPassedOver(options, draft);
  if (!lines.first_late_line.empty()) {
    draft.warnings.push_back(absl::StrCat(
        lines.first_late_line,
        ": an #SBATCH line after the first command is ignored, as sbatch ignores it; move it up"));
  }
  return absl::OkStatus();
}

}  // namespace muster
