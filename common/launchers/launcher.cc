#include "common/launchers/launcher.h"

#include "common/status.h"
#include "common/text.h"

namespace muster {

absl::StatusOr<Launcher> FindLauncher(const std::string& name) {
  if (name.empty() || name == "torch") return TorchLauncher();
  if (name == "host") return HostLauncher();
  return Invalid(Quoted(name), " is not a launcher; choose torch or host");
}

}  // namespace muster
