#include "absl/strings/ascii.h"

#include "common/base/text.h"
#include "common/os/signals.h"
#include "ctl/client/client.h"
#include "ctl/client/jobs.h"
#include "ctl/commands/commands.h"
#include "ctl/view/terminal.h"

namespace muster {

ExitStatus SignalCommand(Flags& flags, const Arguments& arguments) {
  int signal = 0;
  std::string name;
  flags.Add("SIG", "", Into(signal, ParseSignal), "Such as SIGUSR1, USR1 or 10");
  flags.Require("SIG");
  flags.Add("JOB", "", Into(name), kActiveJobHelp);
  flags.Check([&] {
    const bool swapped = !name.empty() && absl::ascii_isupper(name[0]) && ParseSignal(name).ok();
    return swapped ? Invalid("the signal comes before the job") : absl::OkStatus();
  });
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  v1::SignalRequest request;
  *request.mutable_job() = ParseJobRef(name);
  request.set_signal(signal);
  ASSIGN_OR_RETURN(const v1::SignalReply reply, client.CallOnce(rpc::kSignal, request));
  Say("sent ", SignalName(signal), " to the ranks of job ", reply.id());
  if (reply.unreached_hosts().empty()) return 0;
  return Refused("it did not reach these hosts, which are out of touch: ",
                 ListSome({reply.unreached_hosts().begin(), reply.unreached_hosts().end()}));
}

}  // namespace muster
