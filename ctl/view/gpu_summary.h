// A host's GPUs in a few words.
#pragma once

#include <string>

#include "proto/api.pb.h"

namespace muster {

// "8 x NVIDIA H100", or "none".
std::string DescribeModels(const v1::HostStatus& host);

// "GPU 3 is in use outside Muster", or "".
std::string UsedByOthers(const v1::HostStatus& host);

}  // namespace muster
