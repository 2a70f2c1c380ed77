#include "common/base/text.h"
#include "ctl/client/client.h"
#include "ctl/client/jobs.h"
#include "ctl/commands/commands.h"
#include "ctl/view/terminal.h"

namespace muster {

ExitStatus StacksCommand(Flags& flags, const Arguments& arguments) {
  std::string name;
  bool json = false;
  flags.Add("JOB", "", Into(name), kJobHelp);
  flags.AddSwitch("--json", json, kJsonHelp);
  if (const auto exit_code = flags.Parse(arguments)) return *exit_code;

  ASSIGN_OR_RETURN(Client client, Client::Open());
  ASSIGN_OR_RETURN(const v1::Stacks stacks, client.Call(rpc::kGetStacks, ParseJobRef(name)));
  if (json) {
    PrintJson(stacks);
    return 0;
  }
  const Painter paint(STDOUT_FILENO);
  for (const v1::StackGroup& group : stacks.groups()) {
    const std::string who = ListRanks({group.ranks().begin(), group.ranks().end()});
    Print(absl::StrCat(paint(Style::kBold, who), " ", group.summary(), "\n"));
    for (const std::string& frame : group.frames()) Print(absl::StrCat("  ", frame, "\n"));
  }
  for (const std::string& note : stacks.notes()) Say(note);
  return 0;
}

}  // namespace muster
