// ms-swift. Its command would start torchrun, so Muster runs the module behind it instead.
#include "common/base/status.h"
#include "ctl/launchers/adapter.h"

namespace muster {
namespace {

// Without importing swift, which takes many seconds.
constexpr char kFindModules[] = R"sh(
MUSTER_SWIFT=$("$MUSTER_PYTHON" -c 'import importlib.util, sys
sys.path.pop(0)
found = importlib.util.find_spec("swift") or sys.exit("ms-swift is not installed for " + sys.executable)
print(found.submodule_search_locations[0])')/cli
export MUSTER_SWIFT
)sh";

// A config file in place of the arguments is expanded by swift's own code.
constexpr char kExpandConfig[] = R"sh('import os, sys
sys.path.pop(0)
from swift.cli.main import parse_yaml_args
arguments = sys.argv[2:]
parse_yaml_args(arguments)
os.execv(sys.executable, [sys.executable, "-u", sys.argv[1], *arguments])')sh";

absl::StatusOr<Replacement> Replace(const Invocation& line, JobDraft& /*draft*/) {
  Replacement replacement{
      .prepare = kFindModules,
      .before_worker = "export NNODES=$MUSTER_NUM_MACHINES NPROC_PER_NODE=$LOCAL_WORLD_SIZE; ",
      .worker = {R"("$MUSTER_PYTHON")", "-u"}};
  if (line.words.size() > 1 && !line.words[1].text.starts_with('-')) {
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
