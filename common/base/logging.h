// The daemons' own log, on standard error.
#pragma once

#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace muster {

enum class Severity { kInfo, kWarning, kError };

// Call once, before any thread starts.
void StartLogging();

void Log(Severity severity, absl::string_view message);

template <typename... Words>
void LogInfo(const Words&... words) {
  Log(Severity::kInfo, absl::StrCat(words...));
}

template <typename... Words>
void LogWarning(const Words&... words) {
  Log(Severity::kWarning, absl::StrCat(words...));
}

template <typename... Words>
void LogError(const Words&... words) {
  Log(Severity::kError, absl::StrCat(words...));
}

}  // namespace muster
