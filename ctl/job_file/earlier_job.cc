#include "ctl/job_file/earlier_job.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <ranges>
#include <set>
#include <utility>

#include "absl/strings/match.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "common/job/secrets.h"
#include "common/os/files.h"
#include "ctl/launchers/inheritance.h"
#include "ctl/launchers/launch_line.h"
#include "ctl/launchers/resolve.h"
#include "ctl/scripts/sbatch_counts.h"

namespace muster {
namespace {

// The keys whose fields in the spec are not simply the one of the same name.
constexpr auto kFieldsOfKeys = std::to_array<std::pair<const char*, const char*>>({
    {"hosts", "hosts host_count"},
    {"hostfile", "hosts host_count"},
    {"gpu_ids", "gpus"},
    {"venv", "venv conda"},
    {"conda", "venv conda"},
    {"hook", "no_hook"},
    {"standby", "no_standby"},
    {"notify", "notify notify_url"},
});

// Undoes what ctl made of the launch line.
void Unresolve(JobDraft& draft) {
  if (!std::exchange(draft.is_resolved, false)) return;
  v1::JobSpec& spec = draft.spec;
  if (!spec.launch().typed().empty()) spec.mutable_command()->set_shell(spec.launch().typed());
  if (!spec.launch().replaces().empty()) spec.clear_launcher();
  spec.clear_launch();
}

// Two launchers are replaced in another way when they have only one host, or one process.
bool WasResolvedForCount(const std::string& key, const v1::JobSpec& spec) {
  const auto says = [&](const char* word) {
    return absl::StrContains(spec.launch().typed(), word);
  };
  // A count in the line itself would now contradict the new one.
  const std::array counts = {"--num_nodes", "--include", "--hostfile",
                             "NNODES=", "NPROC_PER_NODE="};
  if (HostCount(spec) > 1 || std::ranges::any_of(counts, says)) return false;
  const bool is_hosts = key == "hosts" || key == "hostfile";
  if (spec.launch().replaces() == "deepspeed") return is_hosts;
  return spec.launch().replaces() == "swift" && spec.ranks_per_host() == 1 &&
         (is_hosts || key == "ranks_per_host");
}

// Returns the names that the draft gives another value than the earlier job did.
std::set<std::string> ChangedVariables(const v1::JobSpec& earlier, const v1::JobSpec& spec) {
  Environment before;
  Environment after;
  Apply(earlier.env(), before);
  Apply(spec.env(), after);
  std::set<std::string> names;
  for (const auto& [name, value] : after) {
    if (!before.contains(name) || before[name] != value) names.insert(name);
  }
  // A secret's old value is not known, and no launcher's flag takes one.
  for (const v1::Variable& variable : earlier.env()) {
    if (variable.secret()) names.erase(variable.name());
  }
  for (const v1::Sweep::Axis& axis : spec.sweep().axes()) names.insert(axis.name());
  return names;
}

std::string ProgramOf(const std::string& line) {
  const std::vector<Word> words = ParseLaunchLine(line).words;
  return words.empty() ? "" : words[0].BaseName();
}

}  // namespace

absl::StatusOr<JobDraft> DraftOf(const v1::SpecReply& earlier) {
  if (earlier.spec().unlisted()) {
    return Invalid("job ", earlier.id(), " is a task that Muster ran for another job");
  }
  const auto& env = earlier.spec().env();
  if (std::ranges::count(env, kCarriedScriptVariable, &v1::Variable::name) > 0) {
    return Refused("job ", earlier.id(), "'s script was sent along with it, and is not kept; ",
                   "submit the script again");
  }
  if (earlier.lost_variables()) {
    return Refused("job ", earlier.id(),
                   " ended under a release that kept none of its variables; submit its file again");
  }
  JobDraft draft{.folder = AbsolutePath("."), .spec = earlier.spec(), .is_resolved = true};
  v1::JobSpec& spec = draft.spec;
  spec.clear_after();
  spec.clear_point();
  // A script's #SBATCH lines may be read again, and must not replace what the job had.
  draft.given_keys = {"name", "workdir"};
  if (spec.has_timeout()) draft.given_keys.insert("timeout");
  if (spec.stop_signal() != SIGTERM) draft.given_keys.insert("stop_signal");
  if (!spec.exclude().empty()) draft.given_keys.insert("exclude");
  if (!spec.has_upload()) return draft;
  if (!earlier.is_callers()) {
    return Refused("job ", earlier.id(), " ran in an upload of ", earlier.user(),
                   "'s, which only they can make again");
  }
  draft.upload = true;
  draft.upload_to = spec.workdir().substr(0, spec.workdir().rfind('/'));
  spec.set_workdir(spec.upload().source());
  spec.clear_upload();
  return draft;
}

void ForgetKey(const std::string& key, JobDraft& draft) {
  if (key == "command" || key == "launcher" || WasResolvedForCount(key, draft.spec)) {
    Unresolve(draft);
  }
  draft.given_keys.erase(key);
  const auto listed =
      std::ranges::find_if(kFieldsOfKeys, [&](const auto& one) { return key == one.first; });
  for (const std::string& name : SplitList(listed == kFieldsOfKeys.end() ? key : listed->second)) {
    if (const auto* field = v1::JobSpec::descriptor()->FindFieldByName(name)) {
      v1::JobSpec::GetReflection()->ClearField(&draft.spec, field);
    }
  }
}

absl::Status FollowChanges(const v1::SpecReply& earlier, JobDraft& draft) {
  const v1::Launch& launch = earlier.spec().launch();
  if (draft.is_resolved) {
    FollowNewCounts(earlier.spec(), draft.spec);
    const std::set<std::string> changed = ChangedVariables(earlier.spec(), draft.spec);
    const auto is_read = [&](const std::string& name) {
      return ReadsVariable(launch.typed(), name);
    };
    if (launch.replaces().empty() || std::ranges::none_of(changed, is_read)) {
      return changed.empty() ? absl::OkStatus() : ApplyJobVariables(draft);
    }
    Unresolve(draft);
  }
  // The spec does not say whether that launcher was asked for, or was chosen for the old command.
  if (!draft.spec.launcher().empty() && !draft.given_keys.contains("launcher") &&
      ProgramOf(CommandText(draft.spec.command())) != ProgramOf(launch.typed())) {
    draft.warnings.push_back(absl::StrCat("the new command keeps job ", earlier.id(),
                                          "'s 'launcher: ", draft.spec.launcher(),
                                          "'; to have one chosen, add --set launcher=auto"));
  }
  return absl::OkStatus();
}

absl::Status TakeSecretsAnew(const v1::SpecReply& earlier, JobDraft& draft) {
  v1::JobSpec& spec = draft.spec;
  if (IsHiddenWebhook(spec.notify_url())) {
    return Invalid("job ", earlier.id(),
                   "'s notify URL is a secret; give it with --set notify=URL, ",
                   "or go without it with --set notify=null");
  }
  const auto was_dropped = [](const v1::Variable& one) {
    return one.secret() && one.value().empty();
  };
  // Of the variables that have one name, only the last one of `env` counts.
  std::set<std::string> seen;
  std::vector<std::string> missing;
  for (auto* variables : {spec.mutable_env(), spec.mutable_inherited_env()}) {
    for (v1::Variable& variable : std::views::reverse(*variables)) {
      if (!seen.insert(variable.name()).second || !was_dropped(variable)) continue;
      const auto own = draft.submitter_env.find(variable.name());
      if (own != draft.submitter_env.end()) {
        variable.set_value(own->second);
      } else {
        missing.push_back(variable.name());
      }
    }
  }
  if (missing.empty()) return absl::OkStatus();
  return Invalid("Muster does not give out job ", earlier.id(), "'s secrets; ",
                 earlier.is_callers() ? "export " : "it needs ", ListSome(missing),
                 earlier.is_callers() ? ", or give" : ", so give", " each with --env NAME=VALUE");
}

}  // namespace muster
