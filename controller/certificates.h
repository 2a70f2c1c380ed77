// The cluster's own certificate authority, and the controller's certificate from it.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "common/rpc/server.h"

namespace muster {

struct Certificates {
  std::string ca_pem;
  rpc::ServerIdentity server;
};

// Reads them from the state folder, making them first if they are not there.
absl::StatusOr<Certificates> LoadOrMakeCertificates(const std::string& state_folder);

}  // namespace muster
