// The two tokens that live in the controller's state folder: join-token and admin.yaml.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "common/trust/client_config.h"
#include "proto/records.pb.h"

namespace muster {

struct FirstTokens {
  Token join;
  Token admin;
  // The controller's own account, whose jobs the admin's token runs.
  std::string admin_name;

  std::vector<v1::CredentialRecord> ToRecords() const;
};

// Where a file is missing there is a new token, so deleting one and restarting replaces it.
absl::StatusOr<FirstTokens> LoadOrMakeFirstTokens(const std::string& state_folder,
                                                  const std::string& ca_pem);

// Writes the files, once it is known where the controller listens.
absl::Status WriteFirstTokens(const std::string& state_folder, const FirstTokens& tokens,
                              const Endpoint& reached_at);

}  // namespace muster
