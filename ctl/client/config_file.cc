#include "ctl/client/config_file.h"

#include <cstdlib>

#include "common/base/status.h"
#include "common/os/account.h"
#include "common/os/files.h"

namespace muster {

std::string ConfigPath() {
  const char* chosen = std::getenv("MUSTER_CONFIG");
  if (chosen != nullptr && *chosen != '\0') return AbsolutePath(chosen);
  return HomeFolder() + "/.config/muster/config.yaml";
}

absl::Status SaveConfig(const ClientConfig& config) {
  RETURN_IF_ERROR(MakeFolder(ParentFolder(ConfigPath())));
  return ReplaceFile(ConfigPath(), FormatClientConfig(config), Sync::kNo);
}

absl::Status RemoveConfig() {
  RETURN_IF_ERROR(RemoveTree(DashboardLinkPath()));
  return RemoveTree(ConfigPath());
}

std::string DashboardLinkPath() { return ConfigPath() + ".dashboard.html"; }

}  // namespace muster
