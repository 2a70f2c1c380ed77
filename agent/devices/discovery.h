// Finds a host's GPUs: NVIDIA's through NVML, else AMD's or Ascend's from their device files.
#pragma once

#include <string>

#include "agent/devices/nvml.h"
#include "common/os/environment.h"
#include "proto/agent.pb.h"

namespace muster {

// Fills in only what is about devices. /dev and /sys are looked for under `root`. If `env` has the
// vendor's variable for visible devices, only those count.
v1::HostInfo DiscoverDevices(const Nvml& nvml, const std::string& root, const Environment& env);

}  // namespace muster
