#include "ctl/job_file/job_file.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/input/text_file.h"
#include "common/job/job_spec.h"
#include "common/job/plan.h"
#include "common/os/files.h"
#include "ctl/job_file/earlier_job.h"
#include "ctl/job_file/queue_keys.h"
#include "ctl/job_file/resume_key.h"
#include "ctl/launchers/inheritance.h"
#include "ctl/launchers/launch_line.h"
#include "ctl/launchers/resolve.h"
#include "ctl/scripts/script_file.h"
#include "ctl/scripts/script_job.h"

namespace muster {
namespace {

struct Setting {
  const JobKey* key;
  std::string place;
  YamlRef value;
};

absl::StatusOr<std::vector<Setting>> ReadSettings(const YamlNode& root) {
  std::vector<Setting> settings;
  for (const auto& [name, value] : root.entries) {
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
    return Invalid(path, " is a folder; name the job file in it, or a script");
  }
  return Invalid(error.message());
}

absl::Status ExplainNotJobFile(const absl::Status& error, const std::string& path) {
  if (!path.ends_with(".py")) return Invalid(error.message());
  return Invalid(path, " is not a job file or a shell script; put '-- python ", path,
                 "' in its place, or write a job file with a line like ",
                 Quoted("command: python " + path));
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

// Returns where the command first says "$@". In a function that stands for other arguments.
std::optional<size_t> FindAllArguments(const std::string& text) {
  if (absl::StrContains(text, "()")) return std::nullopt;
  Tokenizer tokenizer(text);
  while (const std::optional<ShellToken> token = tokenizer.Next()) {
    if (token->word.raw == kAllArguments) return token->begin;
  }
  return std::nullopt;
}

void AddArguments(const std::vector<std::string>& arguments, JobDraft& draft) {
  if (arguments.empty()) return;
  v1::Command& command = *draft.spec.mutable_command();
  std::string quoted;
  for (const std::string& argument : arguments) {
    if (command.has_argv()) command.mutable_argv()->add_words(argument);
    absl::StrAppend(&quoted, " ", ShellQuote(argument));
  }
  if (command.has_argv()) return;
  const LaunchLine line = ParseLaunchLine(command.shell());
  if (!OnlyLastCommandCanTrain(line)) {
    if (const std::optional<size_t> place = FindAllArguments(command.shell())) {
      command.mutable_shell()->insert(*place, quoted.substr(1) + " ");
      return;
    }
    draft.warnings.emplace_back(
        "the words after -- go to the last of the command's several parts; to choose another, "
        "write \"$@\" there");
  }
  // The arguments go before any pipe, redirection or comment that ends the command.
  command.mutable_shell()->insert(line.arguments_end, quoted);
}

// Returns where the key that starts the error's message was set, or `path` if it names no key.
std::string PlaceOf(const absl::Status& error, const std::vector<Setting>& settings,
                    const std::string& path) {
  const auto at_fault = std::ranges::find_if(settings, [&](const Setting& setting) {
    return absl::StartsWith(error.message(), absl::StrCat(setting.key->name, ":"));
  });
  return at_fault == settings.end() ? path : at_fault->place;
}

// Returns whether the file is a job file, whatever it is called and whatever its first line says.
bool IsJobFile(const absl::StatusOr<YamlRef>& root, const JobOverrides& overrides) {
  if (!root.ok()) return false;
  const auto is_command = [](const YamlNode::Entry& entry) { return entry.key->text == "command"; };
  const auto sets_command = [](const std::string& set) { return set.starts_with("command="); };
  return std::ranges::any_of((*root)->entries, is_command) ||
         std::ranges::any_of(overrides.sets, sets_command);
}

absl::StatusOr<YamlRef> ParseJobFile(const std::string& bytes, const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes, path));
  return ParseYamlMap(text, path);
}

absl::Status ApplyToDraft(const std::vector<Setting>& settings, const JobOverrides& overrides,
                          JobDraft& draft) {
  for (const std::string& variable : overrides.variables) {
    // So that a secret which the file expects from the shell can be given here instead.
    if (const size_t equals = variable.find('='); equals != std::string::npos) {
      draft.submitter_env[variable.substr(0, equals)] = variable.substr(equals + 1);
    }
  }
  for (const Setting& setting : settings) {
    RETURN_IF_ERROR(
        Annotate(setting.key->read(*setting.value, draft), setting.place, ": ", setting.key->name));
    draft.given_keys.insert(setting.key->name);
  }
  for (const std::string& ids : overrides.after) {
    RETURN_IF_ERROR(Annotate(AddPredecessors(ids, draft.spec), "--after"));
  }
  for (const std::string& axis : overrides.sweep) {
    RETURN_IF_ERROR(Annotate(AddAxis(axis, draft.spec), "--sweep"));
  }
  return ApplyVariables(overrides.variables, draft);
}

// Starts a draft whose relative paths, and whose `workdir` by default, are in `folder`.
absl::StatusOr<JobDraft> ApplySettings(const std::string& folder, const std::string& name,
                                       std::vector<Setting>& settings,
                                       const JobOverrides& overrides, Environment submitter_env) {
  for (const std::string& set : overrides.sets) RETURN_IF_ERROR(ApplySet(set, settings));
  JobDraft draft{.folder = folder, .submitter_env = std::move(submitter_env)};
  draft.spec.set_workdir(draft.folder);
  if (CheckJobName(name).ok()) draft.spec.set_name(name);
  InheritVariables(draft);
  RETURN_IF_ERROR(ApplyToDraft(settings, overrides, draft));
  return draft;
}

absl::StatusOr<JobDraft> Complete(JobDraft draft, const std::vector<Setting>& settings,
                                  const std::string& origin) {
  WarnAboutSweep(draft);
  absl::Status status =
      draft.is_resolved ? absl::OkStatus() : Annotate(ResolveLaunch(draft), "command");
  FillDefaults(draft.spec);
  if (status.ok()) status = MakeRoomForResume(draft);
  if (status.ok()) status = CheckJobSpec(draft.spec);
  RETURN_IF_ERROR(Annotate(status, PlaceOf(status, settings, origin)));
  return draft;
}

// A pipe, such as /dev/stdin, gives the job no name.
std::string NameFor(const std::string& path) {
  return IsPipePath(path) ? "" : std::filesystem::path(path).stem();
}

// Names a command after the first script in it, or else after its program.
std::string NameFor(const v1::Command& command) {
  const std::vector<Word> words = ParseLaunchLine(CommandText(command)).words;
  const auto script = std::ranges::find_if(words, [](const Word& word) {
    return word.text.ends_with(".py") || HasScriptEnding(word.text);
  });
  if (script != words.end()) return std::filesystem::path(script->text).stem();
  return words.empty() ? "" : words[0].BaseName();
}

// As in a shell, the words may start with NAME=VALUE. Any others are an argv.
v1::Command CommandOfWords(const std::vector<std::string>& words) {
  v1::Command command;
  std::string assignments;
  for (const std::string& word : words) {
    if (command.has_argv() || !IsAssignment({.raw = word})) {
      command.mutable_argv()->add_words(word);
      continue;
    }
    const size_t value = word.find('=') + 1;
    absl::StrAppend(&assignments, word.substr(0, value), ShellQuote(word.substr(value)), " ");
  }
  if (!assignments.empty()) command.set_shell(assignments + CommandText(command));
  return command;
}

absl::StatusOr<JobDraft> ReadScriptJob(const std::string& path, const std::string& bytes,
                                       const JobOverrides& overrides, Environment submitter_env) {
  ASSIGN_OR_RETURN(const ScriptFile script, ParseScriptFile(path, bytes));
  std::vector<Setting> settings;
  ASSIGN_OR_RETURN(JobDraft draft, ApplySettings(AbsolutePath("."), NameFor(path), settings,
                                                 overrides, std::move(submitter_env)));
  if (draft.spec.has_command()) {
    return Invalid("--set: command: the script ", path,
                   " is the command; put its arguments after --");
  }
  RETURN_IF_ERROR(AdoptScript(script, overrides.arguments, draft));
  return Complete(std::move(draft), settings, path);
}

}  // namespace

absl::StatusOr<JobDraft> ReadJobFile(const std::string& path, const JobOverrides& overrides,
                                     Environment submitter_env) {
  const absl::StatusOr<std::string> bytes = ReadSavedText(path);
  if (!bytes.ok()) return ExplainUnreadable(bytes.status(), path);
  const absl::StatusOr<YamlRef> root = ParseJobFile(*bytes, path);
  if (!IsJobFile(root, overrides) && LooksLikeScript(path, *bytes)) {
    return ReadScriptJob(path, *bytes, overrides, std::move(submitter_env));
  }
  absl::StatusOr<std::vector<Setting>> settings = root.ok() ? ReadSettings(**root) : root.status();
  if (!settings.ok()) return ExplainNotJobFile(settings.status(), path);

  const std::string folder = IsPipePath(path) ? AbsolutePath(".") : ParentFolder(path);
  ASSIGN_OR_RETURN(JobDraft draft, ApplySettings(folder, NameFor(path), *settings, overrides,
                                                 std::move(submitter_env)));
  if (!draft.spec.has_command()) {
    return Invalid(path,
                   ": the key 'command' is missing; add a line like 'command: python train.py'");
  }
  AddArguments(overrides.arguments, draft);
  RETURN_IF_ERROR(AdoptScriptInCommand(draft));
  return Complete(std::move(draft), *settings, path);
}

absl::StatusOr<JobDraft> ReadCommandJob(const JobOverrides& overrides, Environment submitter_env) {
  const std::vector<std::string>& words = overrides.arguments;
  v1::Command command;
  if (words.size() == 1) {
    RETURN_IF_ERROR(CheckContinuedLines(words[0]));
    command.set_shell(words[0]);
  } else {
    command = CommandOfWords(words);
  }
  RETURN_IF_ERROR(CheckCommand(command));
  std::vector<Setting> settings;
  ASSIGN_OR_RETURN(JobDraft draft, ApplySettings(AbsolutePath("."), NameFor(command), settings,
                                                 overrides, std::move(submitter_env)));
  if (draft.spec.has_command()) {
    return Invalid("--set: command: the words after -- are the command; keep one of the two");
  }
  *draft.spec.mutable_command() = command;
  RETURN_IF_ERROR(AdoptScriptInCommand(draft));
  return Complete(std::move(draft), settings, "the command line");
}

absl::StatusOr<JobDraft> ReadEarlierJob(const v1::SpecReply& earlier, const JobOverrides& overrides,
                                        Environment submitter_env) {
  ASSIGN_OR_RETURN(JobDraft draft, DraftOf(earlier));
  // An admin's own variables must not slip into another user's job.
  std::erase_if(submitter_env, [&](const auto& variable) {
    return !earlier.is_callers() && std::ranges::count(overrides.variables, variable.first) == 0;
  });
  draft.submitter_env = std::move(submitter_env);
  std::vector<Setting> settings;
  for (const std::string& set : overrides.sets) {
    RETURN_IF_ERROR(ApplySet(set, settings));
    ForgetKey(set.substr(0, set.find('=')), draft);
  }
  RETURN_IF_ERROR(ApplyToDraft(settings, overrides, draft));
  RETURN_IF_ERROR(TakeSecretsAnew(earlier, draft));
  RETURN_IF_ERROR(FollowChanges(earlier, draft));
  KeepScriptInUpload(draft);
  if (!draft.is_resolved) RETURN_IF_ERROR(AdoptScriptInCommand(draft));
  return Complete(std::move(draft), settings, absl::StrCat("job ", earlier.id()));
}

}  // namespace muster
