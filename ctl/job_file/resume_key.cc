#include "ctl/job_file/resume_key.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "common/job/launcher.h"
#include "common/job/plan.h"
#include "ctl/job_file/values.h"
#include "ctl/launchers/launch_line.h"
#include "ctl/scripts/script_file.h"

namespace muster {
namespace {

constexpr char kExample[] = "{from: out/checkpoint-*, args: [--resume_from_checkpoint, \"{}\"]}";

absl::Status ReadArguments(const YamlNode& value, v1::Resume& resume) {
  if (value.kind == YamlNode::Kind::kText) {
    const LaunchLine line = ParseLaunchLine("program " + value.text);
    if (!absl::StripAsciiWhitespace(line.rest).empty() || absl::StrContains(value.text, '$')) {
      return Invalid("no shell reads these; give them as a list, and write {} for the checkpoint");
    }
    for (size_t i = 1; i < line.words.size(); ++i) resume.add_args(line.words[i].text);
    return absl::OkStatus();
  }
  if (value.kind == YamlNode::Kind::kMap) {
    return Invalid("expected a list, such as [--resume, \"{}\"]");
  }
  for (const YamlRef& item : value.items) {
    // Without quotes, YAML reads {} as an empty map.
    const bool is_placeholder = item->kind == YamlNode::Kind::kMap && item->entries.empty();
    ASSIGN_OR_RETURN(*resume.add_args(),
                     is_placeholder ? absl::StatusOr<std::string>("{}") : ReadText(*item));
  }
  return absl::OkStatus();
}

absl::Status ReadPath(const YamlNode& value, std::string& path) {
  ASSIGN_OR_RETURN(path, ReadText(value));
  if (path.starts_with('~') && !path.starts_with("~/")) {
    return Invalid(Quoted(path), " would not be expanded; write the path out, or start it with ~/");
  }
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return absl::OkStatus();
}

// As `cd src && python train.py` and `uv run train.py` do.
bool LeadsToPython(const LaunchLine& line) {
  const auto has = [&](auto test) { return std::ranges::any_of(line.words, test, &Word::text); };
  return !line.later_commands.empty() ||
         (has([](const std::string& word) { return word.ends_with(".py"); }) &&
          !has(HasScriptEnding));
}

}  // namespace

absl::Status ReadResume(const YamlNode& value, JobDraft& draft) {
  if (value.kind != YamlNode::Kind::kMap) return Invalid("expected a map, such as ", kExample);
  v1::Resume& resume = *draft.spec.mutable_resume();
  for (const auto& [key, part] : value.entries) {
    const std::string& name = key->text;
    if (part->is_null) continue;
    if (name == "from" || name == "complete") {
      std::string& path = name == "from" ? *resume.mutable_from() : *resume.mutable_complete();
      RETURN_IF_ERROR(Annotate(ReadPath(*part, path), name));
    } else if (name == "args") {
      RETURN_IF_ERROR(Annotate(ReadArguments(*part, resume), name));
    } else {
      return Invalid("unknown key ", Quoted(name), "; the keys are from, args and complete");
    }
  }
  return absl::OkStatus();
}

absl::Status MakeRoomForResume(JobDraft& draft) {
  v1::JobSpec& spec = draft.spec;
  if (spec.resume().args().empty() || !spec.command().has_shell() || LauncherOf(spec).runs_script ||
      absl::StrContains(spec.command().shell(), kAllArguments)) {
    return absl::OkStatus();
  }
  const LaunchLine line = ParseLaunchLine(spec.command().shell());
  // In place of a launcher, Muster has written the command itself, with the worker last.
  if (spec.launch().replaces().empty() && !OnlyLastCommandCanTrain(line)) {
    return Invalid("resume: the command has several parts; write \"$@\" where 'args' are to go");
  }
  spec.mutable_command()->mutable_shell()->insert(line.arguments_end,
                                                  absl::StrCat(" ", kAllArguments));
  // The controller may yet make this a script, and its Python must get the arguments all the same.
  if (spec.launcher().empty() && (LeadsToPython(line) || draft.script_passes_arguments)) {
    spec.mutable_launch()->set_typed(spec.command().shell());
  }
  return absl::OkStatus();
}

}  // namespace muster
