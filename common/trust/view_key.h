// A key that may only look, made from a user's token with no help from the controller. It ends at
// its time, or with that token.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

namespace muster {

// Of a secret's hash, so many digits name its token in public.
inline constexpr size_t kTokenIdDigits = 12;

// "view1.ID.EXPIRY.SIGNATURE", signed with the hash of the token's secret.
std::string MakeViewKey(absl::string_view secret_hash, absl::Time expiry);

// By its form alone.
bool IsViewKey(absl::string_view text);

bool IsViewKeyOf(absl::string_view secret_hash, absl::string_view key, absl::Time now);

}  // namespace muster
