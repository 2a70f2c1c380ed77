#include "ctl/commands/submission.h"

#include <algorithm>

#include "ctl/client/client.h"
#include "ctl/upload/upload.h"
#include "ctl/view/dry_run.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

constexpr char kFooter[] = R"(Words after -- join the job's command, each as one argument.

A job file is YAML, and needs only 'command'. The manual's job-file.md has every key.
  hosts: 2
  command: torchrun train.py)";

}  // namespace

std::optional<int> Submission::Parse(Flags& flags, std::vector<std::string> arguments,
                                     bool file_is_optional) {
  flags.Add("FILE", "", Into(path_), "The job file");
  if (!file_is_optional) flags.Require("FILE");
  flags.AddRepeated("--set", "KEY=VALUE", Into(overrides_.sets),
                    "Replace a key of the job file with a YAML value");
  flags.AddRepeated("--env", "NAME[=VALUE]", Into(overrides_.variables),
                    "Add a variable; with no value, take it from this shell as a secret");
  flags.ExplainArguments([this] {
    return path_.ends_with(".yaml") || path_.ends_with(".yml")
               ? "; change a key with --set KEY=VALUE, and put the command's own words after --"
               : "; what to run and where goes in a job file, as in 'command: python train.py'";
  });
  flags.SetFooter(kFooter);
  if (const auto dashes = std::ranges::find(arguments, "--"); dashes != arguments.end()) {
    overrides_.arguments.assign(dashes + 1, arguments.end());
    arguments.erase(dashes, arguments.end());
  }
  return flags.Parse(std::move(arguments));
}

absl::StatusOr<v1::JobSpec> Submission::Load() const {
  ASSIGN_OR_RETURN(JobDraft draft, ReadJobFile(path_, overrides_, CurrentEnvironment()));
  for (const std::string& warning : draft.warnings) Warn(warning);
  if (draft.upload) PlanUpload(draft.upload_to, draft.spec);
  return std::move(draft.spec);
}

absl::StatusOr<int> DryRun(Client& client, const v1::JobSpec& spec) {
  ASSIGN_OR_RETURN(const v1::PreviewReply preview, client.Call(rpc::kPreview, spec));
  PrintDryRun(preview);
  return 0;
}

}  // namespace muster
