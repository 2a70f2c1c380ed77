// ms-swift. Its command would start torchrun, so Muster runs the module behind it instead.
#include <algorithm>

#include "common/base/status.h"
#include "common/input/yaml.h"
#include "common/job/job_spec.h"
#include "ctl/launchers/adapter.h"

namespace muster {
namespace {

constexpr auto kVariables = std::to_array<std::pair<const char*, Meaning>>({
    {"NNODES", Meaning::kHostCount},
    {"NPROC_PER_NODE", Meaning::kRanksPerHost},
    {"CUDA_VISIBLE_DEVICES", Meaning::kGpuIds},
});

// Without importing swift, which takes many seconds.
constexpr char kFindModules[] = R"sh(
MUSTER_SWIFT=$("$MUSTER_PYTHON" -c 'import importlib.util, sys
sys.path.pop(0)
found = importlib.util.find_spec("swift") or sys.exit("ms-swift is not installed for " + sys.executable)
print(found.submodule_search_locations[0])')/cli
export MUSTER_SWIFT
)sh";

// Runs before a lone process, since a count that ctl could not see would have meant several.
constexpr char kRefuseLateCounts[] = R"sh(
if [ -n "${NNODES-}${NPROC_PER_NODE-}" ]; then
  echo "setup sets NNODES or NPROC_PER_NODE too late for Muster; use the keys hosts and ranks_per_host" >&2
  exit 1
fi
)sh";

// A config file in place of the arguments is expanded by swift's own code.
constexpr char kExpandConfig[] = R"sh('import os, sys
sys.path.pop(0)
from swift.cli.main import parse_yaml_args
arguments = sys.argv[2:]
parse_yaml_args(arguments)
if "RANK" not in os.environ and os.environ.keys() & {"NNODES", "NPROC_PER_NODE"}:
    sys.exit(sys.argv[2] + " has counts that ctl could not read; use the keys hosts and ranks_per_host")
os.execv(sys.executable, [sys.executable, "-u", sys.argv[1], *arguments])')sh";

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
  Replacement replacement{
      .prepare = kFindModules,
      .before_worker = "export NNODES=$MUSTER_NUM_MACHINES NPROC_PER_NODE=$LOCAL_WORLD_SIZE; ",
      .worker = {R"("$MUSTER_PYTHON")", "-u"}};
  const bool counted = ApplyVariables(line, draft);
  if (!counted && HostCount(draft.spec) == 1 && !DemandOn(draft.spec, 0, 0).workers_given) {
    // With no counts, swift runs one process, which spreads the model over all the GPUs.
    draft.spec.set_ranks_per_host(1);
    replacement.prepare += kRefuseLateCounts;
    replacement.before_worker = kLeaveGroup;
  }
  if (HasConfigFile(line)) {
    replacement.worker.insert(replacement.worker.end(), {"-c", kExpandConfig});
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
