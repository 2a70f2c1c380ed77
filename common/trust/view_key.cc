#include "common/trust/view_key.h"

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "openssl/crypto.h"
#include "openssl/hmac.h"
#include "openssl/sha.h"

namespace muster {
namespace {

constexpr absl::string_view kPrefix = "view1.";

}  // namespace

std::string MakeViewKey(absl::string_view secret_hash, absl::Time expiry) {
  const std::string claim = absl::StrCat(kPrefix, secret_hash.substr(0, kTokenIdDigits), ".",
                                         absl::ToUnixSeconds(expiry), ".");
  std::array<char, SHA256_DIGEST_LENGTH> signature{};
  HMAC(EVP_sha256(), secret_hash.data(), static_cast<int>(secret_hash.size()),
       reinterpret_cast<const unsigned char*>(claim.data()), claim.size(),
       reinterpret_cast<unsigned char*>(signature.data()), nullptr);
  return claim + absl::BytesToHexString({signature.data(), signature.size()});
}

bool IsViewKey(absl::string_view text) {
  return absl::StartsWith(text, kPrefix) && text.size() < 200 &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '.'; });
}

bool IsViewKeyOf(absl::string_view secret_hash, absl::string_view key, absl::Time now) {
  if (absl::ClippedSubstr(key, kPrefix.size(), kTokenIdDigits) !=
      secret_hash.substr(0, kTokenIdDigits)) {
    return false;
  }
  const std::vector<absl::string_view> parts = absl::StrSplit(key, '.');
  int64_t expiry = 0;
  if (parts.size() != 4 || !absl::SimpleAtoi(parts[2], &expiry)) return false;
  const std::string expected = MakeViewKey(secret_hash, absl::FromUnixSeconds(expiry));
  return absl::ToUnixSeconds(now) < expiry && expected.size() == key.size() &&
         CRYPTO_memcmp(expected.data(), key.data(), key.size()) == 0;
}

}  // namespace muster
