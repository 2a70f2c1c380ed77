// Carrying a script's variables to another host, as srun does.
//
// Only what the script changed is carried. The rest is the other host's own, so values that differ
// between hosts, such as an interface's name or something that `setup` exported, stay right.
#pragma once

#include <cstdint>

#include "agent/keeper/stand_ins/job_view.h"
#include "proto/session.pb.h"

namespace muster {

using Settings = google::protobuf::RepeatedPtrField<v1::SessionCommand::Setting>;

void AddSetting(Settings& settings, absl::string_view name, const absl::AlphaNum& value);

// `start` holds the variables that the job's commands start with on this host, and `wanted` those
// that the remote command is to have.
v1::SessionCommand::Changes ChangesBetween(const JobView& job, const Environment& start,
                                           const Environment& wanted);

// Returns what all the command's tasks get, given the server's own variables.
Environment SharedVariables(Environment own, const v1::SessionCommand& command);

// Returns what one task gets besides.
Environment TaskVariables(const Environment& shared, const v1::SessionCommand& command, int task);

}  // namespace muster
