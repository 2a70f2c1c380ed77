// Under `launcher: head` and `script`, muster-keeper also answers to the names of the programs by
// which scripts reach other hosts. It then runs as the job's user, and is a client of the job's
// socket. docs/head.md says what each stand-in does.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace muster {

inline constexpr std::array kStandIns = {"mpiexec", "mpirun", "pdsh", "scontrol", "srun", "ssh"};

// In $MUSTER_HOOK, and the job's user's to write. srun numbers and orders its steps with it.
inline constexpr char kStepsFile[] = "/steps";

// If `argv` is that of a stand-in or of a session's server, runs it and returns its exit status.
std::optional<int> RunAsStandIn(const std::vector<std::string>& argv);

}  // namespace muster
