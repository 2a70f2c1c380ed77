#include "ctl/submission.h"

#include <algorithm>

#include "common/random.h"
#include "ctl/terminal.h"
#include "ctl/upload/upload.h"

namespace muster {

std::optional<int> Submission::Parse(Flags& flags, std::vector<std::string> arguments,
                                     bool file_is_optional) {
  flags.Add("FILE", "", Into(path_), "The job file");
  if (!file_is_optional) flags.Require("FILE");
  flags.AddRepeated("--set", "KEY=VALUE", Into(overrides_.sets),
                    "Replace a key of the job file with a YAML value");
  flags.AddRepeated("--env", "NAME[=VALUE]", Into(overrides_.variables),
                    "Add a variable; with no value, take it from this shell as a secret");
  flags.SetFooter("Words after -- join the job's command, each as one argument.");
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

absl::StatusOr<uint64_t> SubmitJob(Client& client, const v1::JobSpec& spec) {
  v1::SubmitRequest request;
  *request.mutable_spec() = spec;
  request.set_request_id(RandomHex(16));
  ASSIGN_OR_RETURN(const v1::SubmitReply reply, client.Call(rpc::kSubmit, request));
  return reply.id();
}

}  // namespace muster
