#pragma once

#include <functional>

#include "agent/devices/nvml.h"
#include "proto/agent.pb.h"

namespace muster {

// Gives `tell` a message for each error that the driver reports on one of the host's devices, on a
// thread of its own, for the rest of the process's life.
void WatchGpuEvents(const Nvml& nvml, const v1::HostInfo& info,
                    std::function<void(const v1::AgentMessage&)> tell);

}  // namespace muster
