#include "agent/keeper/hook/mpi_hostfiles.h"

#include "absl/strings/str_cat.h"

#include "common/base/text.h"
#include "common/os/environment.h"

namespace muster {

std::string HostfileText(const MpiHostfile& file, const v1::Plan& plan) {
  Environment env = LaunchEnvironment({}, plan, plan.launch());
  const bool has_head = env["MUSTER_LAUNCHER"] == "head";
  std::string text;
  for (const std::string& host : SplitList(env[has_head ? "MUSTER_HOSTS" : "MUSTER_HOST"])) {
    absl::StrAppend(&text, host, file.separator, env["MUSTER_RANKS_PER_HOST"], "\n");
  }
  return text;
}

}  // namespace muster
