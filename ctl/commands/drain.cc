// ctl drain and ctl undrain.

#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "common/job/host_ranges.h"
#include "ctl/client/client.h"
#include "ctl/commands/commands.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

ExitStatus SetDrained(Flags& flags, const Arguments& arguments, bool drained) {
  std::vector<std::string> words;
  std::string reason;
  flags.AddRepeated("HOST", "", Into(words), "Names, or ranges such as gpu[01-04]");
  flags.Require("HOST");
  if (drained) flags.Add("--reason", "TEXT", Into(reason), "What 'ctl hosts' is to say about it");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandHosts(absl::StrJoin(words, " ")));
  v1::DrainRequest request;
  request.mutable_names()->Assign(names.begin(), names.end());
  request.set_undrain(!drained);
  request.set_reason(Printable(reason));
  ASSIGN_OR_RETURN(Client client, Client::Open());
  ASSIGN_OR_RETURN(const v1::HostList list, client.Call(rpc::kDrain, request));
  for (const v1::HostStatus& host : list.hosts()) {
    const bool still_busy = drained && !host.job_ids().empty();
    Say(host.name(), " ", host.reason().empty() ? "takes jobs" : host.reason(),
        still_busy ? "; running jobs go on: " + absl::StrJoin(host.job_ids(), ", ") : "");
  }
  return 0;
}

}  // namespace

ExitStatus DrainCommand(Flags& flags, const Arguments& arguments) {
  return SetDrained(flags, arguments, /*drained=*/true);
}

ExitStatus UndrainCommand(Flags& flags, const Arguments& arguments) {
  return SetDrained(flags, arguments, /*drained=*/false);
}

}  // namespace muster
