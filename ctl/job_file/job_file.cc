#include "ctl/job_file/job_file.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/input/text_file.h"
#include "common/job/job_spec.h"
#include "common/os/files.h"
#include "ctl/launchers/launch_line.h"
#include "ctl/launchers/resolve.h"

namespace muster {
namespace {

// A job inherits these from the submitter's shell: they activate an environment or tune libraries.
constexpr std::array kInherited = {
    "PATH",
    "LD_LIBRARY_PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "HF_HOME",
    "HF_ENDPOINT",
    "NCCL_*",
    "RCCL_*",
    "HCCL_*",
    "GLOO_*",
    "TORCH_*",
    "PYTORCH_*",
    "FI_*",
    "UCX_*",
    "CUDA_*",
    "ASCEND_*",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "DS_ENV_FILE",
};

// These give the devices, the address or the identity of the submitter's own machine, and would be
// wrong on any other.
constexpr std::array kNeverInherited = {
    "CUDA_VISIBLE_DEVICES",
    "ASCEND_RT_VISIBLE_DEVICES",
    "ASCEND_VISIBLE_DEVICES",
    "ASCEND_DEVICE_ID",
    "HCCL_IF_IP",
    "HCCL_LOGIC_SUPERPOD_ID",
    "NCCL_HOSTID",
};

struct Setting {
  const JobKey* key;
  std::string place;
  YamlRef value;
};

absl::StatusOr<std::vector<Setting>> ReadSettings(const std::string& path) {
  ASSIGN_OR_RETURN(const YamlRef root, ReadYamlMap(path));
  std::vector<Setting> settings;
  for (const auto& [name, value] : root->entries) {
    const absl::StatusOr<const JobKey*> key = FindJobKey(name->text);
    RETURN_IF_ERROR(Annotate(key.status(), name->place));
    if (value->is_null) continue;
    for (const Setting& earlier : settings) {
      if (name->text != earlier.key->rival) continue;
      return name->Error(name->text, " stands in place of ", earlier.key->name, "; keep one");
    }
    settings.push_back({.key = *key, .place = name->place, .value = value});
  }
  return settings;
}

absl::Status ExplainUnreadable(const absl::Status& error, const std::string& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return Invalid(path, " is a folder; name the job file in it");
  }
  const std::string ending = std::filesystem::path(path).extension();
  if (ending != ".py" && ending != ".sh") return Invalid(error.message());
  return Invalid(path, " is not a job file; write one with a line like ",
                 Quoted(absl::StrCat("command: ", ending == ".py" ? "python " : "bash ", path)));
}

absl::Status ApplySet(const std::string& set, std::vector<Setting>& settings) {
  if (!absl::StrContains(set, '=')) return Invalid("--set: ", Quoted(set), " is not KEY=VALUE");
  const std::pair<std::string, std::string> parts = absl::StrSplit(set, absl::MaxSplits('=', 1));
  const absl::StatusOr<const JobKey*> key = FindJobKey(parts.first);
  RETURN_IF_ERROR(Annotate(key.status(), "--set"));
  ASSIGN_OR_RETURN(const std::string text, DecodeText(parts.second, "--set " + parts.first));
  ASSIGN_OR_RETURN(const YamlRef value, ParseYaml(text, "--set " + parts.first));
  std::erase_if(settings, [&](const Setting& setting) {
    return setting.key == *key || parts.first == setting.key->rival;
  });
  if (!value->is_null) settings.push_back({.key = *key, .place = "--set", .value = value});
  return absl::OkStatus();
}

absl::Status ApplyVariables(const std::vector<std::string>& variables, JobDraft& draft) {
  for (const std::string& variable : variables) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(variable, absl::MaxSplits('=', 1));
    const bool given = absl::StrContains(variable, '=');
    RETURN_IF_ERROR(
        Annotate(SetJobVariable(parts.first, given ? &parts.second : nullptr, draft), "--env"));
  }
  return absl::OkStatus();
}

void AddArguments(const std::vector<std::string>& arguments, v1::Command& command) {
  std::string quoted;
  for (const std::string& argument : arguments) {
    if (command.has_argv()) command.mutable_argv()->add_words(argument);
    absl::StrAppend(&quoted, " ", ShellQuote(argument));
  }
  if (command.has_argv()) return;
  // The arguments go before any pipe, redirection or comment that ends the command.
  command.mutable_shell()->insert(ParseLaunchLine(command.shell()).arguments_end, quoted);
}

// Returns where the key that starts the error's message was set, or `path` if it names no key.
std::string PlaceOf(const absl::Status& error, const std::vector<Setting>& settings,
                    const std::string& path) {
  const auto at_fault = std::ranges::find_if(settings, [&](const Setting& setting) {
    return absl::StartsWith(error.message(), absl::StrCat(setting.key->name, ":"));
  });
  return at_fault == settings.end() ? path : at_fault->place;
}

absl::Status Complete(JobDraft& draft) {
  RETURN_IF_ERROR(Annotate(ResolveLaunch(draft), "command"));
  FillDefaults(draft.spec);
  return CheckJobSpec(draft.spec);
}

void Inherit(JobDraft& draft) {
  for (const auto& [name, value] : draft.submitter_env) {
    const auto matches = [&name = name](const char* pattern) {
      return MatchesVariable(pattern, name);
    };
    if (std::ranges::any_of(kNeverInherited, matches) ||
        std::ranges::none_of(kInherited, matches)) {
      continue;
    }
    AddVariable(*draft.spec.mutable_inherited_env(), name, value);
    if (!CheckVariable(*draft.spec.inherited_env().rbegin()).ok()) {
      draft.spec.mutable_inherited_env()->RemoveLast();
    }
  }
}

}  // namespace

absl::StatusOr<JobDraft> ReadJobFile(const std::string& path, const JobOverrides& overrides,
                                     Environment submitter_env) {
  absl::StatusOr<std::vector<Setting>> read = ReadSettings(path);
  if (!read.ok()) return ExplainUnreadable(read.status(), path);
  std::vector<Setting>& settings = *read;
  for (const std::string& set : overrides.sets) RETURN_IF_ERROR(ApplySet(set, settings));

  // A pipe, such as /dev/stdin, has no folder of its own.
  const bool piped = path.starts_with("/dev/") && !path.starts_with("/dev/shm/");
  JobDraft draft{.folder = piped ? AbsolutePath(".") : ParentFolder(path),
                 .submitter_env = std::move(submitter_env)};
  draft.spec.set_workdir(draft.folder);
  const std::string stem = std::filesystem::path(path).stem();
  if (!piped && CheckJobName(stem).ok()) draft.spec.set_name(stem);
  Inherit(draft);
  for (const std::string& variable : overrides.variables) {
    // So that a secret which the file expects from the shell can be given here instead.
    if (const size_t equals = variable.find('='); equals != std::string::npos) {
      draft.submitter_env[variable.substr(0, equals)] = variable.substr(equals + 1);
    }
  }
  for (const Setting& setting : settings) {
    RETURN_IF_ERROR(
        Annotate(setting.key->read(*setting.value, draft), setting.place, ": ", setting.key->name));
  }
  if (!draft.spec.has_command()) {
    return Invalid(path,
                   ": the key 'command' is missing; add a line like 'command: python train.py'");
  }
  RETURN_IF_ERROR(ApplyVariables(overrides.variables, draft));
  AddArguments(overrides.arguments, *draft.spec.mutable_command());

  const absl::Status completed = Complete(draft);
  RETURN_IF_ERROR(Annotate(completed, PlaceOf(completed, settings, path)));
  return draft;
}

}  // namespace muster
