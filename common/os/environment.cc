#include "common/os/environment.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/os/fd.h"
#include "common/os/files.h"

namespace muster {
namespace {

void AddEntry(absl::string_view entry, Environment& env) {
  const size_t equals = entry.find('=');
  if (equals == absl::string_view::npos) return;
  env.emplace(entry.substr(0, equals), entry.substr(equals + 1));
}

}  // namespace

Environment CurrentEnvironment() {
  Environment env;
  for (char* const* entry = environ; *entry != nullptr; ++entry) AddEntry(*entry, env);
  return env;
}

absl::StatusOr<Environment> EnvironmentOf(pid_t pid) {
  const absl::StatusOr<std::string> entries = ReadFile(absl::StrCat("/proc/", pid, "/environ"));
  if (IsShortage(entries.status())) return entries.status();
  return ParseEnvironment(entries.value_or(""));
}

Environment ParseEnvironment(absl::string_view entries) {
  Environment env;
  for (const absl::string_view entry : absl::StrSplit(entries, '\0')) AddEntry(entry, env);
  return env;
}

bool MatchesVariable(absl::string_view pattern, absl::string_view name) {
  return absl::ConsumeSuffix(&pattern, "*") ? absl::StartsWith(name, pattern) : name == pattern;
}

void AddVariable(Variables& variables, absl::string_view name, const absl::AlphaNum& value) {
  v1::Variable& variable = *variables.Add();
  variable.set_name(std::string(name));
  variable.set_value(std::string(value.Piece()));
}

void Apply(const Variables& variables, Environment& env) {
  for (const v1::Variable& variable : variables) env[variable.name()] = variable.value();
}

Environment LaunchEnvironment(Environment env, const v1::Plan& plan, const v1::RankLaunch& launch) {
  std::erase_if(env, [&](const auto& entry) {
    return std::ranges::any_of(plan.unset(), [&](const std::string& pattern) {
      return MatchesVariable(pattern, entry.first);
    });
  });
  for (const Variables* defaults : {&plan.default_env(), &launch.default_env()}) {
    for (const v1::Variable& variable : *defaults) env.emplace(variable.name(), variable.value());
  }
  Apply(plan.env(), env);
  Apply(launch.env(), env);
  return env;
}

}  // namespace muster
