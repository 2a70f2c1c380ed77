// ms-swift. Its command would start torchrun, so Muster runs the module behind it instead.
#include <algorithm>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/input/yaml.h"
#include "common/job/job_spec.h"
#include "common/job/script.h"
#include "ctl/launchers/adapter.h"
#include "ctl/launchers/swift_expand_config.py.h"
#include "ctl/launchers/swift_find.py.h"
#include "ctl/launchers/swift_lone_worker.sh.h"
#include "ctl/launchers/swift_prepare.sh.h"
#include "ctl/launchers/swift_refuse_counts.sh.h"
#include "ctl/launchers/swift_worker.sh.h"

namespace muster {
namespace {

constexpr auto kVariables = std::to_array<LauncherVariable>({
    {"NNODES", Meaning::kHostCount},
    {"NPROC_PER_NODE", Meaning::kRanksPerHost},
    {"CUDA_VISIBLE_DEVICES", Meaning::kGpuIds},
});

bool HasConfigFile(const Invocation& line) {
  return line.words.size() > 1 && !line.words[1].text.starts_with('-');
}

// Returns the `ENV` map of the line's config file. The file need not be on this machine: the hosts
// read it themselves, and refuse counts that were missed here.
std::map<std::string, Word> ConfigVariables(const Invocation& line, const JobDraft& draft) {
  std::map<std::string, Word> variables;
  if (!HasConfigFile(line)) return variables;
  const absl::StatusOr<YamlRef> config = ReadYamlMap(LocalPath(line.words[1], draft).value_or(""));
  if (!config.ok()) return variables;
  for (const auto& [key, map] : (*config)->entries) {
    if (key->text != "ENV") continue;
    for (const auto& [name, value] : map->entries) variables[name->text] = {.text = value->text};
  }
  return variables;
}

// Fills the job's keys from the shell and the config file, where swift would look too. Returns
// whether anything sets NNODES or NPROC_PER_NODE, which is when swift would start torchrun.
bool ApplyVariables(const Invocation& line, JobDraft& draft) {
  const std::map<std::string, Word> config = ConfigVariables(line, draft);
  bool counted = false;
  for (const auto& [name, meaning] : kVariables) {
    const bool is_count = meaning != Meaning::kGpuIds;
    // The shell's devices are those of another machine.
    const std::optional<Word> shells = is_count ? ShellVariable(name, draft) : std::nullopt;
    const bool jobs_own = line.variables.contains(name) || Assigns(draft.spec.setup(), name);
    counted |= is_count && (jobs_own || shells || config.contains(name));
    if (jobs_own) continue;
    if (shells) {
      ApplyFallback(name, *shells, meaning, "your shell", draft);
    } else if (config.contains(name)) {
      ApplyFallback(name, config.at(name), meaning, line.words[1].text, draft);
    }
  }
  return counted;
}

absl::StatusOr<Replacement> Replace(const Invocation& line, JobDraft& draft) {
  Replacement replacement{.prepare = Assign("__find_package", kSwiftFindPy) + kSwiftPrepareSh,
                          .before_worker = OnOneLine(kSwiftWorkerSh),
                          .worker = {R"("$MUSTER_PYTHON")", "-u"}};
  const bool counted = ApplyVariables(line, draft);
  if (!counted && HostCount(draft.spec) == 1 && !DemandOn(draft.spec, 0, 0).workers_given) {
    // With no counts, swift runs one process, which spreads the model over all the GPUs.
    draft.spec.set_ranks_per_host(1);
    replacement.prepare += kSwiftRefuseCountsSh;
    replacement.before_worker = OnOneLine(kSwiftLoneWorkerSh);
  }
  if (HasConfigFile(line)) {
    replacement.worker.insert(replacement.worker.end(), {"-c", ShellQuote(kSwiftExpandConfigPy)});
  }
  replacement.worker.push_back(absl::StrCat(R"("$MUSTER_SWIFT"/)", line.words[0].text, ".py"));
  for (const Word& word : line.words.subspan(1)) replacement.worker.push_back(word.raw);
  return replacement;
}

}  // namespace

Adapter SwiftAdapter() {
  return {.name = "swift",
          .programs = "swift",
          .modules = "",
          .subcommands = "sft pt rlhf infer",
          .replace = Replace};
}

}  // namespace muster
