// The variables that Muster and each launcher promise to workers.
#pragma once

#include <array>

#include "common/os/environment.h"
#include "proto/agent.pb.h"
#include "proto/keeper.pb.h"

namespace muster {

inline constexpr std::array kVendors = {v1::NVIDIA, v1::AMD, v1::ASCEND};

const char* VisibleDevicesVariable(v1::Vendor vendor);

// Adds what makes a process see just these GPUs.
void AddGpuVariables(v1::Vendor vendor,
                     const google::protobuf::RepeatedPtrField<std::string>& gpu_ids,
                     Variables& env);

// The job's own `env`, as this host is to apply it.
Variables JobVariables(const v1::Assignment& assignment);

// NNODES and NPROC_PER_NODE, which are dropped as stale unless the job itself has set them.
Variables CountsIn(const Variables& env);

// Those that every step and every rank sees.
Variables MusterVariables(const v1::Assignment& assignment);

// Adds those of the job's launcher to a plan whose ranks are laid out, and removes stale ones that
// a profile or a platform may have set.
void AddLauncherVariables(const v1::Assignment& assignment, v1::Plan& plan);

}  // namespace muster
