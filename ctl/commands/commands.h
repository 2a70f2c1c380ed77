// ctl's commands. Each parses its own arguments and returns its exit status.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "common/base/status.h"
#include "common/input/flags.h"

namespace muster {

using Arguments = std::vector<std::string>;
using ExitStatus = absl::StatusOr<int>;

ExitStatus CancelCommand(Flags& flags, const Arguments& arguments);
ExitStatus CheckCommand(Flags& flags, const Arguments& arguments);
ExitStatus DashboardCommand(Flags& flags, const Arguments& arguments);
ExitStatus DownCommand(Flags& flags, const Arguments& arguments);
ExitStatus DrainCommand(Flags& flags, const Arguments& arguments);
ExitStatus HostsCommand(Flags& flags, const Arguments& arguments);
ExitStatus JobsCommand(Flags& flags, const Arguments& arguments);
ExitStatus JoinCommand(Flags& flags, const Arguments& arguments);
ExitStatus LogsCommand(Flags& flags, const Arguments& arguments);
ExitStatus RemoveCommand(Flags& flags, const Arguments& arguments);
ExitStatus RunCommand(Flags& flags, const Arguments& arguments);
ExitStatus SignalCommand(Flags& flags, const Arguments& arguments);
ExitStatus StacksCommand(Flags& flags, const Arguments& arguments);
ExitStatus StatusCommand(Flags& flags, const Arguments& arguments);
ExitStatus SubmitCommand(Flags& flags, const Arguments& arguments);
ExitStatus TokenCommand(Flags& flags, const Arguments& arguments);
ExitStatus UndrainCommand(Flags& flags, const Arguments& arguments);
ExitStatus UpCommand(Flags& flags, const Arguments& arguments);
ExitStatus WaitCommand(Flags& flags, const Arguments& arguments);

inline constexpr char kJobHelp[] = "An id or a name (default: your latest job)";
inline constexpr char kActiveJobHelp[] = "An id or a name (default: your one active job)";
inline constexpr char kDryRunHelp[] = "Print what each host would run, and start nothing";
inline constexpr char kJsonHelp[] = "Print JSON, for programs";

}  // namespace muster
