#include "agent/keeper/stand_ins/stand_ins.h"

#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "agent/keeper/stand_ins/keeper_connection.h"
#include "agent/keeper/stand_ins/mpirun.h"
#include "agent/keeper/stand_ins/own_streams.h"
#include "agent/keeper/stand_ins/pdsh.h"
#include "agent/keeper/stand_ins/scontrol.h"
#include "agent/keeper/stand_ins/session_server.h"
#include "agent/keeper/stand_ins/srun.h"
#include "agent/keeper/stand_ins/ssh.h"
#include "agent/keeper/stand_ins/step_layout.h"
#include "common/base/status.h"
#include "common/os/descriptors.h"

namespace muster {
namespace {

// After `srun ... &`, $! is the subshell that runs the stand-in's bash function. That shell dies of
// `kill $!` and passes nothing on, so its death must stand for the signal.
void EndWithSubshell(Environment& env) {
  const auto depth = env.extract("MUSTER_SUBSHELL");
  if (!depth.empty() && depth.mapped() != "0") prctl(PR_SET_PDEATHSIG, SIGTERM);
}

absl::StatusOr<int> Dispatch(JobView& job, const std::string& name, const Words& arguments) {
  if (name == "scontrol") return Scontrol(job, arguments);
  if (name == "ssh") return Ssh(job, arguments);
  if (name == "mpirun" || name == "mpiexec") return Mpirun(job, name, arguments);
  if (name == "srun") return Srun(job, arguments);
  // It holds a connection for each host.
  RaiseDescriptorLimit();
  return Pdsh(job, arguments);
}

// Scripts often hide a command's output and ignore its status, so the job hears of a refusal too.
// It fails if the command was to start the training. Anything else may be a mere errand.
absl::StatusOr<int> Run(const std::string& name, const Words& arguments) {
  ASSIGN_OR_RETURN(JobView job, JobView::From(CurrentEnvironment()));
  EndWithSubshell(job.env);
  absl::StatusOr<int> result = Dispatch(job, name, arguments);
  if (result.ok()) return result;
  const bool is_fatal = name == "srun" || std::ranges::any_of(arguments, NamesLauncher);
  const std::string message = absl::StrCat(name, ": ", result.status().message());
  // The caller prints the same message, so a keeper that cannot be reached loses nothing more.
  (is_fatal ? FailJob : WarnJob)(job.hook, message).IgnoreError();
  return result;
}

}  // namespace

std::optional<int> RunAsStandIn(const std::vector<std::string>& argv) {
  if (argv.empty()) return std::nullopt;
  const std::string name = argv[0].substr(argv[0].rfind('/') + 1);
  if (std::ranges::count(kStandIns, name) == 0) {
    if (argv.size() == 2 && argv[1] == "--session") return ServeSession();
    return std::nullopt;
  }
  FillStandardStreams();
  // A caller that ignores SIGCHLD would leave no child to wait for.
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  const absl::StatusOr<int> status = Run(name, {argv.begin() + 1, argv.end()});
  if (status.ok()) return *status;
  Complain(name, status.status().message());
  return name == "ssh" ? 255 : 1;
}

}  // namespace muster
