#include "common/trust/token.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "openssl/sha.h"

#include "common/base/random.h"
#include "common/base/status.h"

namespace muster {
namespace {

constexpr char kPrefix[] = "muster1";
constexpr char kPemHead[] = "-----BEGIN CERTIFICATE-----\n";
constexpr char kPemFoot[] = "-----END CERTIFICATE-----\n";
constexpr size_t kSecretBytes = 32;

}  // namespace

std::string FormatToken(const Token& token) {
  std::string der;
  absl::Base64Unescape(absl::StrReplaceAll(token.ca_pem, {{kPemHead, ""}, {kPemFoot, ""}}), &der);
  return absl::StrCat(kPrefix, ".", absl::WebSafeBase64Escape(der), ".", token.secret);
}

absl::StatusOr<Token> ParseToken(absl::string_view text) {
  // Mail and terminals wrap long lines.
  std::string joined(text);
  std::erase_if(joined, absl::ascii_isspace);
  const std::vector<absl::string_view> parts = absl::StrSplit(joined, '.');
  if (parts[0] != kPrefix) return Invalid("this is not a token; one starts with '", kPrefix, ".'");
  std::string der;
  if (parts.size() != 3 || !absl::WebSafeBase64Unescape(parts[1], &der) || der.empty() ||
      !IsSecret(parts[2])) {
    return Invalid("the token is cut short or damaged; copy it again");
  }
  Token token{.ca_pem = kPemHead, .secret = std::string(parts[2])};
  const std::string base64 = absl::Base64Escape(der);
  for (const absl::string_view line : absl::StrSplit(base64, absl::ByLength(64))) {
    absl::StrAppend(&token.ca_pem, line, "\n");
  }
  token.ca_pem += kPemFoot;
  return token;
}

std::string NewSecret() { return RandomHex(kSecretBytes); }

bool IsSecret(absl::string_view text) {
  return text.size() == 2 * kSecretBytes && std::ranges::all_of(text, absl::ascii_isxdigit);
}

std::string HashSecret(absl::string_view secret) {
  std::array<char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString({digest.data(), digest.size()});
}

}  // namespace muster
