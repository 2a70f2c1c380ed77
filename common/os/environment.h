// Sets of environment variables.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

#include "proto/job.pb.h"
#include "proto/keeper.pb.h"

namespace muster {

using Environment = std::map<std::string, std::string>;
using Variables = google::protobuf::RepeatedPtrField<v1::Variable>;

Environment CurrentEnvironment();

// What that process started with. It is empty if the process has ended or is closed to this user.
absl::StatusOr<Environment> EnvironmentOf(pid_t pid);

// Reads NAME=VALUE entries that each end in a zero byte.
Environment ParseEnvironment(absl::string_view entries);

// Whether `name` is `pattern`, which may end in `*`.
bool MatchesVariable(absl::string_view pattern, absl::string_view name);

void AddVariable(Variables& variables, absl::string_view name, const absl::AlphaNum& value);

// Of two with one name, the later wins.
void Apply(const Variables& variables, Environment& env);

// Returns the variables that all ranks of the launch get, given those that the plan's steps left.
Environment LaunchEnvironment(Environment env, const v1::Plan& plan, const v1::RankLaunch& launch);

}  // namespace muster
