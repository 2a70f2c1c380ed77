#include "ctl/scripts/script_job.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/input/text_file.h"
#include "common/job/job_spec.h"
#include "common/job/launcher.h"
#include "common/job/plan.h"
#include "common/os/account.h"
#include "common/os/files.h"
#include "ctl/launchers/adapter.h"
#include "ctl/launchers/inheritance.h"
#include "ctl/launchers/launch_line.h"
#include "ctl/launchers/script_survey.h"
#include "ctl/scripts/run_carried_script.sh.h"
#include "ctl/scripts/sbatch_keys.h"
#include "ctl/scripts/sbatch_lines.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

v1::Command ArgvOf(const std::vector<std::string>& words) {
  v1::Command command;
  command.mutable_argv()->mutable_words()->Assign(words.begin(), words.end());
  return command;
}

// Returns the script's path within the job's folder, or nothing if an upload would not hold it.
std::optional<std::string> PathInUpload(const ScriptFile& script, const v1::JobSpec& spec) {
  std::error_code error;
  fs::path within = fs::relative(script.path, ExpandHome(spec.workdir(), HomeFolder()), error);
  if (error || within.empty() || *within.begin() == "..") return std::nullopt;
  return within;
}

// Sends the script's text with the job. A variable holds it, since anyone can read an argv.
absl::Status Carry(const ScriptFile& script, std::vector<std::string>& words, v1::JobSpec& spec) {
  v1::Variable& variable = *spec.add_env();
  variable.set_name(kCarriedScriptVariable);
  variable.set_secret(true);
  variable.set_value(absl::StrReplaceAll(
      script.text, {{"$BASH_SOURCE", "$__source"}, {"${BASH_SOURCE", "${__source"}}));
  if (!RunsInPosixShell(script) || !CheckVariable(variable).ok()) {
    return Invalid(script.path, ": ",
                   script.is_clean ? "the hosts cannot read it there; put it in the job's workdir"
                                   : "save it as UTF-8 with Unix line ends, as dos2unix does",
                   ", since Muster can send along only a shell script of under 128 KiB");
  }
  words.insert(words.end(), {"-c", std::string(absl::StripAsciiWhitespace(kRunCarriedScriptSh))});
  return absl::OkStatus();
}

// Returns the words that run the script in the job's folder. `typed` is its path from `typed_in`.
absl::StatusOr<std::vector<std::string>> WordsToRun(const ScriptFile& script,
                                                    std::vector<std::string> interpreter,
                                                    const std::string& typed,
                                                    const std::string& typed_in, JobDraft& draft) {
  std::string path = draft.spec.workdir() == typed_in ? typed : AbsolutePath(script.path);
  bool hosts_have_it = !IsPipePath(script.path);
  if (draft.upload && hosts_have_it) {
    const std::optional<std::string> within = PathInUpload(script, draft.spec);
    hosts_have_it = within.has_value();
    path = within.value_or(path);
    draft.script_to_upload = within.value_or("");
  }
  if (!hosts_have_it || !script.is_clean) RETURN_IF_ERROR(Carry(script, interpreter, draft.spec));
  interpreter.push_back(path.starts_with('-') ? "./" + path : path);
  return interpreter;
}

// How a job's command runs a script.
struct ScriptCall {
  // The shell and its flags, if the command names them.
  std::vector<std::string> shell;
  bool through_sbatch = false;
  std::vector<SbatchOption> sbatch_flags;
  // The script's path, and then its arguments.
  std::span<const Word> words;
};

std::optional<ScriptCall> FindScriptCall(const LaunchLine& line) {
  if (line.words.empty() || !line.later_commands.empty()) return std::nullopt;
  const std::string program = line.words[0].BaseName();
  ScriptCall call{.through_sbatch = program == "sbatch", .words = line.words};
  if (call.through_sbatch) {
    std::vector<std::string> texts;
    for (const Word& word : call.words.subspan(1)) texts.push_back(word.text);
    call.words = call.words.subspan(1 + ReadSbatchFlags(texts, "sbatch", call.sbatch_flags));
  } else if (Lists("bash sh zsh", program)) {
    // As in `-euo pipefail`.
    const auto has_value = [](const std::string& flag) {
      return flag.starts_with('-') && !flag.starts_with("--") &&
             (flag.ends_with('o') || flag.ends_with('O'));
    };
    do {
      call.shell.push_back(call.words[0].text);
      call.words = call.words.subspan(1);
    } while (!call.words.empty() &&
             (call.words[0].text.starts_with('-') || has_value(call.shell.back())));
  } else if (!absl::StrContains(line.words[0].text, '/')) {
    return std::nullopt;
  }
  return call.words.empty() ? std::nullopt : std::optional(call);
}

// ctl reads them, so no shell ever does.
absl::Status CheckFlagsAreWrittenOut(const LaunchLine& line, const ScriptCall& call) {
  for (const Word& word : std::span(line.words).first(line.words.size() - call.words.size())) {
    if (word.literal || word.text.find_first_of("$`") == std::string::npos) continue;
    return Invalid(Quoted(word.text), " would not be expanded among sbatch's flags; write the ",
                   "value out, or give the script its variables in 'env' or 'sweep'");
  }
  return absl::OkStatus();
}

std::optional<ScriptFile> ReadCalledScript(const ScriptCall& call, const JobDraft& draft) {
  const std::string path = LocalPath(call.words[0], draft).value_or("");
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return std::nullopt;
  const absl::StatusOr<std::string> bytes = ReadSavedText(path);
  if (!bytes.ok()) return std::nullopt;
  if (!call.through_sbatch && call.shell.empty() && !LooksLikeScript(path, *bytes)) {
    return std::nullopt;
  }
  absl::StatusOr<ScriptFile> script = ParseScriptFile(path, *bytes);
  return script.ok() ? std::optional(*std::move(script)) : std::nullopt;
}

// Under `auto` a script may be meant to run once a rank, and it goes on doing so unless it is
// clearly meant to run once.
bool IsMeantForHead(const ScriptSurvey& survey, bool has_sbatch_lines, const v1::JobSpec& spec) {
  const Demand demand = DemandOn(spec, 0, /*installed=*/2);
  if (has_sbatch_lines) {
    return survey.reaches_hosts ||
           (!demand.workers_given && demand.workers > 1 && HostCount(spec) == 1);
  }
  return survey.reaches_hosts && !demand.workers_given &&
         (HostCount(spec) > 1 || DemandOn(spec, 0, /*installed=*/0).workers > 1);
}

void WarnIfNothingResumes(const ScriptFile& script, const ScriptSurvey& survey, JobDraft& draft) {
  if (draft.spec.resume().args().empty() || !survey.first_launcher.empty() ||
      survey.reaches_hosts || absl::StrContains(script.text, "MUSTER_CHECKPOINT")) {
    return;
  }
  draft.warnings.push_back(absl::StrCat(
      "resume: 'args' go only to a launcher's workers and to srun's tasks, and ", script.path,
      " seems to start neither; pass $MUSTER_CHECKPOINT to your program there"));
}

// Puts `start` in place of the command's words up to the script's path.
void ReplaceStart(const std::vector<std::string>& start, const LaunchLine& line,
                  const ScriptCall& call, v1::JobSpec& spec) {
  spec.mutable_launch()->set_typed(CommandText(spec.command()));
  std::string text;
  for (const Word& word : line.assignments) absl::StrAppend(&text, word.raw, " ");
  text += CommandText(ArgvOf(start));
  for (const Word& word : call.words.subspan(1)) absl::StrAppend(&text, " ", word.raw);
  spec.mutable_command()->set_shell(text + line.rest);
}

}  // namespace

absl::Status AdoptScript(const ScriptFile& script, const std::vector<std::string>& arguments,
                         JobDraft& draft) {
  if (!HasCommands(script.text)) {
    return Invalid(script.path, ": the script has no command to run; add one, such as ",
                   "'torchrun train.py'");
  }
  ASSIGN_OR_RETURN(const SbatchLines lines, ReadSbatchLines(script.text, script.path));
  const ScriptSurvey survey = SurveyScript(script.text);
  InheritVariablesReadBy(script.text, draft);
  WarnIfManagesRay(survey, draft);
  WarnIfNothingResumes(script, survey, draft);
  RETURN_IF_ERROR(ApplySbatchLines(lines, survey.starts_tasks, draft));
  if (draft.spec.launcher().empty()) {
    const bool runs_once = !lines.options.empty() || survey.reaches_hosts;
    draft.spec.set_launcher(runs_once ? kHeadLauncher.name : kScriptLauncher.name);
  }
  ASSIGN_OR_RETURN(std::vector<std::string> words,
                   WordsToRun(script, script.interpreter, script.path, draft.folder, draft));
  std::vector<std::string> typed = script.interpreter;
  typed.push_back(words.back());
  for (auto* list : {&words, &typed}) list->insert(list->end(), arguments.begin(), arguments.end());
  *draft.spec.mutable_command() = ArgvOf(words);
  draft.spec.mutable_launch()->set_typed(CommandText(ArgvOf(typed)));
  return absl::OkStatus();
}

void KeepScriptInUpload(JobDraft& draft) {
  if (!draft.upload || !LauncherOf(draft.spec).runs_script) return;
  const LaunchLine line = ParseLaunchLine(CommandText(draft.spec.command()));
  const std::optional<ScriptCall> call = FindScriptCall(line);
  const std::optional<ScriptFile> script = call ? ReadCalledScript(*call, draft) : std::nullopt;
  if (script) draft.script_to_upload = PathInUpload(*script, draft.spec).value_or("");
}

absl::Status AdoptScriptInCommand(JobDraft& draft) {
  v1::JobSpec& spec = draft.spec;
  const bool is_auto = spec.launcher().empty();
  if (!is_auto && !LauncherOf(spec).runs_script) return absl::OkStatus();
  const LaunchLine line = ParseLaunchLine(CommandText(spec.command()));
  const std::optional<ScriptCall> call = FindScriptCall(line);
  const std::optional<ScriptFile> script = call ? ReadCalledScript(*call, draft) : std::nullopt;
  if (!call || !script) return absl::OkStatus();

  absl::StatusOr<SbatchLines> lines = ReadSbatchLines(script->text, script->path);
  const bool is_batch = call->through_sbatch || !lines.ok() || !lines->options.empty();
  const ScriptSurvey survey = SurveyScript(script->text);
  draft.script_starts_launcher = !survey.first_launcher.empty();
  if (is_auto && !call->through_sbatch && !IsMeantForHead(survey, is_batch, spec)) {
    draft.script_passes_arguments = !draft.script_starts_launcher && !survey.reaches_hosts &&
                                    absl::StrContains(script->text, "$@");
    const bool reads_them =
        absl::StrContains(script->text, "${@") || absl::StrContains(script->text, "$*");
    if (!draft.script_passes_arguments && !reads_them) WarnIfNothingResumes(*script, survey, draft);
    if (is_batch) {
      draft.warnings.push_back(absl::StrCat("the #SBATCH lines of ", call->words[0].text,
                                            " are not read, since the job chooses its own hosts or "
                                            "GPUs and the script starts nothing on other "
                                            "hosts; to have them read, set 'launcher: head'"));
    }
    return absl::OkStatus();
  }
  if (is_auto) spec.set_launcher(kHeadLauncher.name);
  if (!absl::StrContains(CommandText(spec.command()), kAllArguments)) {
    WarnIfNothingResumes(*script, survey, draft);
  }
  if (!is_batch) return absl::OkStatus();

  RETURN_IF_ERROR(lines.status());
  if (call->through_sbatch) RETURN_IF_ERROR(CheckFlagsAreWrittenOut(line, *call));
  lines->options.insert(lines->options.end(), call->sbatch_flags.begin(), call->sbatch_flags.end());
  const std::string typed_in = spec.workdir();
  InheritVariablesReadBy(script->text, draft);
  RETURN_IF_ERROR(ApplySbatchLines(*lines, survey.starts_tasks, draft));
  if (!call->through_sbatch && script->is_clean && spec.workdir() == typed_in) {
    return absl::OkStatus();
  }
  const Word& path = call->words[0];
  ASSIGN_OR_RETURN(const std::vector<std::string> start,
                   WordsToRun(*script, call->shell.empty() ? script->interpreter : call->shell,
                              path.literal ? path.text : script->path, typed_in, draft));
  ReplaceStart(start, line, *call, spec);
  return absl::OkStatus();
}

}  // namespace muster
