// The variables by which a script that was written for Slurm or MPI learns about its job.
#pragma once

#include "common/os/environment.h"
#include "proto/agent.pb.h"

namespace muster {

// None of these functions adds a variable that the job's `env` sets.

// Adds the SLURM_* of a batch script or, with `as_task`, those of a step with one task a host.
// It reads the assignment's `peers`.
void AddSlurmVariables(const v1::Assignment& assignment, bool as_task, Variables& env);

// `workdir` has this host's home folder in place of `~`, which no shell expands in a variable.
void AddSubmitFolder(const v1::JobSpec& spec, const std::string& workdir, Variables& env);

// Makes Open MPI 4 and 5, MPICH and Intel MPI pass over Slurm, and reach the job's hosts with the
// `ssh` on the PATH. These hold even for an mpirun that is run by its full path.
void AddMpiVariables(const v1::Assignment& assignment, Variables& env);

}  // namespace muster
