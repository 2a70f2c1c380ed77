// The stand-in for mpirun and mpiexec. It runs the real one, which reaches the job's hosts through
// the stand-in for ssh.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

// Returns the smallest IPv4 network that holds all the job's hosts, such as "10.0.0.8/29". It is
// empty if they share an address, or have no network in common.
std::string NetworkOfHosts(const JobView& job);

// `name` is that of the real program.
absl::StatusOr<int> Mpirun(const JobView& job, const std::string& name, const Words& arguments);

}  // namespace muster
