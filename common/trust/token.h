// A token is all that a client needs to trust the controller and be trusted by it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

// The name in the controller's certificate, whatever address it is reached at.
inline constexpr char kServerName[] = "muster-controller";

struct Token {
  std::string ca_pem;
  std::string secret;
};

// "muster1.CA.SECRET", with the CA certificate's DER in URL-safe base64.
std::string FormatToken(const Token& token);
absl::StatusOr<Token> ParseToken(absl::string_view text);

std::string NewSecret();
bool IsSecret(absl::string_view text);

// What the controller stores in place of a secret.
std::string HashSecret(absl::string_view secret);

}  // namespace muster
