#include "common/base/address.h"
#include "ctl/client/client.h"
#include "ctl/commands/commands.h"
#include "ctl/view/terminal.h"

namespace muster {

ExitStatus RemoveCommand(Flags& flags, const Arguments& arguments) {
  v1::RemoveHostRequest request;
  flags.Add("HOST", "", Into(*request.mutable_name()), "A host whose agent is not connected");
  flags.Require("HOST");
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  RETURN_IF_ERROR(CheckHostName(request.name()));
  ASSIGN_OR_RETURN(Client client, Client::Open());
  RETURN_IF_ERROR(client.CallOnce(rpc::kRemoveHost, request).status());
  Say("removed ", request.name(), "; an agent may join under that name again");
  return 0;
}

}  // namespace muster
