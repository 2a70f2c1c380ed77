// muster-controller's flags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"

#include "common/address.h"
#include "common/web/http_server.h"

namespace muster {

struct RetentionSettings {
  absl::Duration keep_for = absl::Hours(90 * 24);
  uint64_t job_limit = 200'000;
  uint64_t log_limit_bytes = uint64_t{50} << 30;
};

struct WebSettings {
  std::optional<Endpoint> listen;
  // Empty for plain HTTP.
  HttpsFiles files;
};

struct ControllerSettings {
  std::string state_folder;
  Endpoint listen;
  absl::Duration host_timeout = absl::Seconds(10);
  absl::Duration hang_warning = absl::Minutes(10);
  RetentionSettings retention;
  WebSettings web;
  std::string backup_folder;
};

// Returns as Flags::Parse does.
std::optional<int> ParseControllerFlags(const std::vector<std::string>& arguments,
                                        ControllerSettings& settings);

}  // namespace muster
