// The default hostfiles of a script's mpirun. Unlike a default list of hosts, such a file gives way
// to the script's own --hostfile.
#pragma once

#include <array>
#include <string>

#include "proto/keeper.pb.h"

namespace muster {

struct MpiHostfile {
  // In $MUSTER_HOOK.
  const char* name;
  // What stands between a host and its number of slots.
  const char* separator;
  // Each of these gives the file's path to one implementation.
  std::array<const char*, 2> variables;
};

inline constexpr auto kMpiHostfiles = std::to_array<MpiHostfile>({
    {"/open-mpi-hosts",
     " slots=",
     {"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"}},
    {"/hydra-hosts", ":", {"HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"}},
});

// Lists the job's hosts under `launcher: head`. A script that runs on every host gets only its own.
std::string HostfileText(const MpiHostfile& file, const v1::Plan& plan);

}  // namespace muster
