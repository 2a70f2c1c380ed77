// Which network interface a job's collectives use. Left alone, Gloo takes whatever the host's name
// resolves to, often 127.0.1.1, and NCCL the first that it likes, which may lead nowhere.
#pragma once

#include <string>
#include <vector>

#include "common/os/interfaces.h"
#include "proto/agent.pb.h"
#include "proto/keeper.pb.h"

namespace muster {

// Makes the one with the host's address the default, and notes any that the job names and the host
// lacks.
void ChooseInterfaces(const v1::Assignment& assignment, const std::vector<Interface>& interfaces,
                      v1::Plan& plan);

}  // namespace muster
