// Where ctl's config lies.
#pragma once

#include <string>

#include "absl/status/status.h"

#include "common/trust/client_config.h"

namespace muster {

// $MUSTER_CONFIG, else ~/.config/muster/config.yaml.
std::string ConfigPath();

absl::Status SaveConfig(const ClientConfig& config);
absl::Status RemoveConfig();
// Where `ctl dashboard` leaves its link for a browser.
std::string DashboardLinkPath();

}  // namespace muster
