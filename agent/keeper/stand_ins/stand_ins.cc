#include "agent/keeper/stand_ins/stand_ins.h"

#include <unistd.h>

#include "agent/keeper/stand_ins/scontrol.h"
#include "common/base/status.h"
#include "common/os/fd.h"

namespace muster {

std::optional<int> RunAsStandIn(const std::vector<std::string>& argv) {
  if (argv.empty() || argv[0].substr(argv[0].rfind('/') + 1) != "scontrol") return std::nullopt;
  const absl::StatusOr<int> status = [&]() -> absl::StatusOr<int> {
    ASSIGN_OR_RETURN(const JobView job, JobView::From(CurrentEnvironment()));
    return Scontrol(job, {argv.begin() + 1, argv.end()});
  }();
  if (status.ok()) return *status;
  WriteAll(STDERR_FILENO, absl::StrCat("scontrol: ", status.status().message(), "\n"))
      .IgnoreError();
  return 1;
}

}  // namespace muster
