// muster-keeper FOLDER: started by muster-agent, with a Plan on standard input. Under other
// names, such as srun, it is one of the stand-ins.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <optional>
#include <string>

#include "agent/keeper/preparation/unpack.h"
#include "agent/keeper/runtime/local_runtime.h"
#include "agent/keeper/stand_ins/stand_ins.h"
#include "common/base/status.h"
#include "common/base/tuning.h"
#include "common/base/version.h"
#include "common/os/files.h"
#include "common/os/process_lock.h"

namespace muster {
namespace {

absl::Status Keep(const AttemptFolder& folder) {
  if (fcntl(kKeeperListenerFd, F_SETFD, FD_CLOEXEC) != 0) return ErrnoError("has no socket");
  v1::Plan plan;
  if (!plan.ParseFromFileDescriptor(STDIN_FILENO)) return Invalid("cannot read the plan");
  plan.mutable_launch()->mutable_ranks()->MergeFrom(plan.legacy_ranks());
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) return ErrnoError("cannot become a subreaper");
  ASSIGN_OR_RETURN(const Fd lock, LockFolder(folder.path()));
  RETURN_IF_ERROR(RemoveTree(folder.unclaimed_mark()));

  const Cgroup cgroup = plan.owns_cgroup() ? Cgroup::Make(folder) : Cgroup();
  Inheritance inheritance{.folder = plan.workdir(), .cgroup = cgroup.processes_file()};
  Apply(plan.base_env(), inheritance.env);
  // The keeper needs two descriptors a rank. The job keeps the limit that the agent was given.
  inheritance.limits[RLIMIT_NOFILE] = RaiseDescriptorLimit();

  EventLoop loop;
  LocalRuntime runtime(loop, folder, Fd(kKeeperListenerFd), std::move(plan), std::move(inheritance),
                       cgroup);
  loop.Run();
  if (runtime.has_stuck_thread()) _exit(0);
  return absl::OkStatus();
}

int Report(const absl::Status& status, const char* context) {
  if (status.ok()) return 0;
  WriteAll(STDERR_FILENO, absl::StrCat(context, ": ", status.message(), "\n")).IgnoreError();
  return 1;
}

}  // namespace
}  // namespace muster

int main(int argc, char** argv) {
  muster::TuneLibraries();
  if (const std::optional<int> status = muster::RunAsStandIn({argv, argv + argc})) return *status;
  if (argc == 3 && argv[1] == std::string("--unpack")) {
    return muster::Report(muster::Unpack(STDIN_FILENO, argv[2]), "cannot unpack the upload");
  }
  const std::string argument = argc == 2 ? argv[1] : "";
  if (argument == "--version") {
    return std::printf("muster-keeper %s\n", muster::Version()) < 0 ? 1 : 0;
  }
  if (!argument.starts_with('/')) {
    std::puts("muster-keeper runs one job's processes on one host. Only muster-agent starts it.");
    return argument == "--help" ? 0 : 2;
  }
  return muster::Report(muster::Keep(muster::AttemptFolder(argument)), "muster-keeper");
}
