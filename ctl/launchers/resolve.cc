#include "ctl/launchers/resolve.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "common/job/script.h"
#include "ctl/launchers/adapter.h"
#include "ctl/launchers/find_python.sh.h"
#include "ctl/launchers/key_filler.h"
#include "ctl/launchers/script_survey.h"
#include "ctl/launchers/shell_commands.h"

namespace muster {
namespace {

constexpr auto kVariables = std::to_array<LauncherVariable>({
    {"NNODES", Meaning::kHostCount},
    {"NPROC_PER_NODE", Meaning::kRanksPerHost},
    {"CUDA_VISIBLE_DEVICES", Meaning::kGpuIds},
    {"ROCR_VISIBLE_DEVICES", Meaning::kGpuIds},
    {"HIP_VISIBLE_DEVICES", Meaning::kGpuIds},
    {"ASCEND_RT_VISIBLE_DEVICES", Meaning::kGpuIds},
    {"MASTER_PORT", Meaning::kPort},
    {"MASTER_ADDR", Meaning::kReplaced},
    {"NODE_RANK", Meaning::kReplaced},
    {"RANK", Meaning::kReplaced},
    {"LOCAL_RANK", Meaning::kReplaced},
    {"WORLD_SIZE", Meaning::kReplaced},
});

// Under `head`, Muster's own programs of these names are on the PATH.
constexpr char kStandIns[] = "srun scontrol ssh pdsh mpirun mpiexec";

// Bash's own commands, which no host has to have as programs.
constexpr char kShellWords[] =
    ". : [ [[ ! { alias builtin case cd command declare echo enable eval exit export false for "
    "function getopts hash if kill let local mapfile popd printf pushd pwd read readarray readonly "
    "select set shift shopt source test time trap true type typeset ulimit umask unset until wait "
    "while";

std::string JoinRaw(const std::vector<Word>& words) {
  return absl::StrJoin(words, " ", [](std::string* text, const Word& word) { *text += word.raw; });
}

bool RunsOnceARank(const v1::JobSpec& spec) {
  return !LauncherOf(spec).one_process_per_host && !LauncherOf(spec).runs_script;
}

std::vector<LauncherVariable> VariablesThatMusterSets(bool with_host_variables) {
  std::vector variables(kVariables.begin(), kVariables.end());
  if (!with_host_variables) return variables;
  for (const Adapter& adapter : Adapters()) {
    variables.insert(variables.end(), adapter.host_variables.begin(), adapter.host_variables.end());
  }
  return variables;
}

std::map<std::string, Word> VariablesOf(const LaunchLine& line, const v1::JobSpec& spec) {
  std::map<std::string, Word> variables;
  for (const v1::Variable& variable : spec.env()) {
    variables[variable.name()] = {.raw = ShellQuote(variable.value()), .text = variable.value()};
  }
  for (const Word& word : line.assignments) {
    const size_t equals = word.raw.find('=');
    variables[word.raw.substr(0, equals)] = {.raw = word.raw.substr(equals + 1),
                                             .text = word.text.substr(equals + 1),
                                             .literal = word.literal};
  }
  return variables;
}

// Fills the job's keys from assignments such as NNODES=2, and takes those off the line.
absl::Status ApplyAssignments(LaunchLine& line, JobDraft& draft) {
  for (const auto& [name, meaning] : kVariables) {
    const std::string start = absl::StrCat(name, "=");
    const auto sets_it = [&](const Word& word) { return word.raw.starts_with(start); };
    for (const Word& word : line.assignments) {
      if (!sets_it(word)) continue;
      const Word value{.text = word.text.substr(start.size()), .literal = word.literal};
      RETURN_IF_ERROR(ApplyMeaning(name, value, meaning, draft));
    }
    std::erase_if(line.assignments, sets_it);
  }
  return absl::OkStatus();
}

void WarnAboutLine(const LaunchLine& line, bool once_a_rank, JobDraft& draft) {
  std::vector<std::vector<Word>> commands = line.later_commands;
  commands.push_back(line.words);
  for (const std::vector<Word>& words : commands) {
    if (words.size() > 1 && Lists("docker podman", words[0].BaseName()) &&
        Lists("run exec", words[1].text)) {
      draft.warnings.push_back(absl::StrCat(
          "what '", words[0].BaseName(), " ", words[1].text,
          "' starts is out of Muster's reach, and may outlive the job; use the key image"));
    }
    if (once_a_rank && !words.empty() && IsMpiOrSlurmLauncher(words[0])) {
      draft.warnings.push_back(absl::StrCat("Muster starts the ranks itself, and ",
                                            words[0].BaseName(),
                                            " would start more from each; give only the command "
                                            "that it runs, or set 'launcher: head'"));
    }
    const std::vector<Word> plain = WithoutPythonOptions(words);
    if (const auto launcher = Recognise(plain); launcher && once_a_rank) {
      draft.warnings.push_back(absl::StrCat(
          launcher->first.name, " would itself run once a rank here; set 'launcher: script'"));
    }
  }
}

void WarnAboutSettings(JobDraft& draft) {
  if (const Demand demand = DemandOn(draft.spec, 0, 0);
      draft.script_starts_launcher && draft.spec.launcher().empty() && demand.workers_given &&
      demand.workers > 1) {
    draft.warnings.emplace_back(
        "the script would run once a rank here, and so would its launcher; set 'launcher: script'");
  }
  for (const auto& [count, key] : {std::pair(Meaning::kHostCount, "hosts"),
                                   std::pair(Meaning::kRanksPerHost, "ranks_per_host")}) {
    for (const auto& [name, meaning] : VariablesThatMusterSets(/*with_host_variables=*/true)) {
      if (meaning != count || !Assigns(draft.spec.setup(), name)) continue;
      draft.warnings.push_back(absl::StrCat(
          name, " in setup is ignored, since the job is placed before setup runs; use the key ",
          key));
    }
  }
  for (const auto& [name, key] :
       {std::pair("CUDA_VISIBLE_DEVICES", "gpu_ids"), std::pair("MASTER_PORT", "master_port"),
        std::pair("MASTER_ADDR", "master_addr")}) {
    if (Assigns(draft.spec.setup(), name)) {
      draft.warnings.push_back(
          absl::StrCat("Muster's own ", name, " replaces the one in setup; use the key ", key));
    } else if (!LauncherOf(draft.spec).runs_script && Assigns(draft.spec.command().shell(), name)) {
      draft.warnings.push_back(absl::StrCat("the command sets ", name,
                                            " where Muster cannot follow it, "
                                            "so jobs may collide; use the key ",
                                            key));
    }
  }
}

// The shell before the real launcher would expand the word once, for all its workers.
void WarnIfRanksMayDisagree(const std::string& word, JobDraft& draft) {
  constexpr std::array kChanging = {"$RANDOM", "${RANDOM", "$$",       "$(date",
                                    "`date",   "$(mktemp", "$(uuidgen"};
  const auto has = [&](const char* part) { return absl::StrContains(word, part); };
  if (word.starts_with('\'') || std::ranges::none_of(kChanging, has)) return;
  draft.warnings.push_back(absl::StrCat(
      "each rank expands ", Quoted(word),
      " for itself, so the ranks may disagree; use $MUSTER_JOB_ID, or give one value with --env"));
}

absl::Status Replace(const Adapter& adapter, const Invocation& invocation, const LaunchLine& line,
                     JobDraft& draft) {
  ASSIGN_OR_RETURN(const Replacement replacement, adapter.replace(invocation, draft));
  for (const std::string& word : replacement.worker) WarnIfRanksMayDisagree(word, draft);
  v1::JobSpec& spec = draft.spec;
  spec.set_launcher(adapter.launcher->name);
  spec.mutable_launch()->set_replaces(adapter.name);
  // Each may use those before it, which one `export` of them all would not allow.
  const std::string exports =
      line.assignments.empty()
          ? ""
          : absl::StrCat("set -a\n", JoinRaw(line.assignments), " || true\nset +a\n");
  spec.mutable_launch()->set_prepare(
      absl::StrCat(exports, AssignTypedWord("__program", invocation.program.raw), kFindPythonSh,
                   replacement.prepare));
  spec.mutable_command()->set_shell(absl::StrCat(
      replacement.before_worker, "exec ", absl::StrJoin(replacement.worker, " "), line.rest));
  return absl::OkStatus();
}

void KeepCommand(const LaunchLine& line, bool assignments_changed, JobDraft& draft) {
  v1::JobSpec& spec = draft.spec;
  if (assignments_changed) {
    spec.mutable_command()->set_shell(
        absl::StrCat(JoinRaw(line.assignments), " ", JoinRaw(line.words), line.rest));
  }
  if (line.words.empty()) return;
  const Word& program = line.words[0];
  if (LauncherOf(spec).has_head && Lists(kStandIns, program.text)) {
    // No host has to have this program, but the first word of an argv would be looked for.
    spec.mutable_command()->set_shell(CommandText(spec.command()));
    return;
  }
  if (spec.launcher().empty() && IsPython(program.text)) spec.set_launcher(kTorchLauncher.name);
  const bool changes_path = absl::StrContains(" " + JoinRaw(line.assignments), " PATH=");
  const bool defines_function = absl::StartsWith(absl::StripLeadingAsciiWhitespace(line.rest), "(");
  if (spec.command().has_shell() && program.literal && !program.text.starts_with('-') &&
      !changes_path && !defines_function && !absl::StrContains(program.text, '=') &&
      !Lists(kShellWords, program.text)) {
    spec.mutable_launch()->set_program(program.text);
  }
}

// Returns whether the job itself asks for one rank on each host. A launcher in its command then
// runs once a host, and starts as many workers as its own flags say.
bool AsksForOneRankAHost(const v1::JobSpec& spec) {
  for (int i = 0; i < std::max(spec.hosts_size(), 1); ++i) {
    const Demand demand = DemandOn(spec, i, 0);
    if (!demand.workers_given || demand.workers > 1) return false;
  }
  return true;
}

// With no count of workers, `tune run` and `xtuner --launcher` start none, and can be ranks.
bool IsWorkerItself(const LaunchLine& line) {
  if (line.words.empty() || !line.later_commands.empty()) return false;
  const std::string text = absl::AsciiStrToLower(JoinRaw(line.assignments) + JoinRaw(line.words));
  if (absl::StrContains(text, "nproc") || absl::StrContains(text, "nnodes")) return false;
  const std::string program = line.words[0].BaseName();
  return program == "tune" || (program == "xtuner" && absl::StrContains(text, "--launcher"));
}

// Returns what `auto` means for a command that cannot be run once a rank, and otherwise null.
const Launcher* ScriptLauncherFor(const LaunchLine& line, const JobDraft& draft) {
  const v1::JobSpec& spec = draft.spec;
  if (!line.words.empty() && IsMpiOrSlurmLauncher(line.words[0])) return &kHeadLauncher;
  const bool replaceable = Recognise(line.words).has_value();
  const bool needs_shell = line.ends_in_ampersand || (replaceable && !line.later_commands.empty());
  if (!needs_shell) {
    if (replaceable || AsksForOneRankAHost(spec)) return nullptr;
    if (DemandOn(spec, 0, 0).workers_given && IsWorkerItself(line)) return nullptr;
  }
  // In `NPROC_PER_NODE=8 bash train.sh`, the count is meant for the script's launcher.
  if (draft.script_starts_launcher && Assigns(JoinRaw(line.assignments), "NPROC_PER_NODE")) {
    return &kScriptLauncher;
  }
  const ScriptSurvey survey = SurveyScript(spec.launch().typed());
  if (survey.starts_tasks) return &kHeadLauncher;
  return needs_shell || !survey.first_launcher.empty() ? &kScriptLauncher : nullptr;
}

bool GivesHosts(const Word& word) {
  return Lists("-H --hostfile --nnodes --num_nodes --num_machines --num-machines --ips",
               word.text.substr(0, word.text.find('=')));
}

// Fills the job's keys from a command that stays as typed. The hook settles all else when the
// launcher starts, but the hosts and GPUs must be chosen before then.
absl::Status ApplyScriptsLine(LaunchLine line, JobDraft& draft) {
  JobDraft trial = draft;
  if (!line.words.empty()) RETURN_IF_ERROR(ApplyAssignments(line, trial));
  draft.spec = trial.spec;
  const std::vector<Word> launcher = SurveyScript(draft.spec.launch().typed()).first_launcher;
  const auto known = Recognise(launcher);
  if (HasHosts(draft.spec) || !known) return absl::OkStatus();
  // A flag that the adapter refuses is no fault here, since the real launcher will read it.
  const absl::Status read = known->first.replace(known->second, trial).status();
  if (!read.ok() && !HasHosts(trial.spec) && std::ranges::any_of(launcher, GivesHosts)) {
    draft.warnings.push_back(absl::StrCat("the job gets one host unless it sets 'hosts', since ",
                                          "its launcher's line cannot be read: ", read.message()));
  }
  draft.spec.set_host_count(trial.spec.host_count());
  *draft.spec.mutable_hosts() = trial.spec.hosts();
  // DeepSpeed's --num_gpus counts for more than its hostfile's slots. Among several launchers, each
  // is left to give its own count.
  if (trial.spec.slots() > 0) {
    const auto is_launcher = [](const ShellCommand& one) {
      return Recognise(one.words).has_value();
    };
    const bool is_alone =
        std::ranges::count_if(ListShellCommands(draft.spec.launch().typed()), is_launcher) <= 1;
    for (v1::HostRequest& host : *draft.spec.mutable_hosts()) {
      const bool agrees = is_alone || host.slots() == trial.spec.slots();
      host.set_slots(agrees ? trial.spec.slots() : 0);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLine(const LaunchLine& line, JobDraft& draft) {
  if (LauncherOf(draft.spec).runs_script) return absl::OkStatus();
  if (line.ends_in_ampersand) {
    return Invalid(
        "it ends in &, so the job would end at once; remove that, since 'ctl submit' "
        "already runs it in the background");
  }
  if (line.redirects && line.later_commands.empty()) {
    draft.warnings.emplace_back(
        "the command's output is redirected, so 'ctl logs' may miss it and "
        "ranks may overwrite each other's file; see ctl logs --log-dir");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyJobVariables(JobDraft& draft) {
  Environment env;
  Apply(draft.spec.env(), env);
  for (const auto& [name, meaning] : VariablesThatMusterSets(!RunsOnceARank(draft.spec))) {
    if (!env.contains(name)) continue;
    RETURN_IF_ERROR(ApplyMeaning(name, {.text = env[name]}, meaning, draft));
  }
  return absl::OkStatus();
}

absl::Status ResolveLaunch(JobDraft& draft) {
  v1::JobSpec& spec = draft.spec;
  const std::string text = CommandText(spec.command());
  if (spec.launch().typed().empty()) spec.mutable_launch()->set_typed(text);
  LaunchLine line = ParseLaunchLine(text);
  if (const Launcher* chosen = spec.launcher().empty() ? ScriptLauncherFor(line, draft) : nullptr) {
    spec.set_launcher(chosen->name);
    RETURN_IF_ERROR(ApplyScriptsLine(line, draft));
  }
  RETURN_IF_ERROR(CheckLine(line, draft));
  RETURN_IF_ERROR(ApplyJobVariables(draft));
  const bool is_auto = spec.launcher().empty();
  auto known = is_auto ? Recognise(line.words) : std::nullopt;
  if (known) known->second.variables = VariablesOf(line, spec);
  const size_t assignments = line.assignments.size();
  // An assignment with no program after it, as in `NNODES=2 && ...`, is left in the script.
  if ((is_auto || draft.single_process) && !line.words.empty()) {
    RETURN_IF_ERROR(ApplyAssignments(line, draft));
  }
  if (draft.single_process) {
    RETURN_IF_ERROR(FillHostCount("'launcher: single'", 1, spec));
    RETURN_IF_ERROR(FillRanksPerHost("'launcher: single'", 1, spec));
  }
  if (known) {
    RETURN_IF_ERROR(Replace(known->first, known->second, line, draft));
  } else {
    KeepCommand(line, line.assignments.size() != assignments, draft);
    WarnAboutLine(line, RunsOnceARank(spec), draft);
  }
  WarnAboutSettings(draft);
  WarnIfManagesRay(SurveyScript(text), draft);
  for (const Adapter& adapter : Adapters()) {
    if (adapter.complete == nullptr || adapter.launcher != &LauncherOf(spec)) continue;
    RETURN_IF_ERROR(adapter.complete(draft));
  }
  return absl::OkStatus();
}

}  // namespace muster
