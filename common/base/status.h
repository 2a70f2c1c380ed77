// Helpers for passing absl::Status up with context.
#pragma once

#include <cerrno>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression)                                           \
  do {                                                                        \
    if (absl::Status status_to_check = (expression); !status_to_check.ok()) { \
      return status_to_check;                                                 \
    }                                                                         \
  } while (false)

#define MUSTER_JOIN_TOKENS(a, b) a##b
#define MUSTER_NUMBERED(name, line) MUSTER_JOIN_TOKENS(name, line)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define MUSTER_ASSIGN_OR_RETURN(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) return result.status();                 \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define ASSIGN_OR_RETURN(target, expression) \
  MUSTER_ASSIGN_OR_RETURN(MUSTER_NUMBERED(result_, __LINE__), target, expression)

namespace muster {

// "CONTEXT: No such file or directory", from errno.
template <typename... Context>
absl::Status ErrnoError(const Context&... context) {
  const int number = errno;
  return absl::ErrnoToStatus(number, absl::StrCat(context...));
}

// Puts "CONTEXT: " before an error's message. OK stays OK.
template <typename... Context>
absl::Status Annotate(const absl::Status& status, const Context&... context) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context..., ": ", status.message())};
}

template <typename... Words>
absl::Status Invalid(const Words&... words) {
  return absl::InvalidArgumentError(absl::StrCat(words...));
}

template <typename... Words>
absl::Status Refused(const Words&... words) {
  return absl::FailedPreconditionError(absl::StrCat(words...));
}

}  // namespace muster
