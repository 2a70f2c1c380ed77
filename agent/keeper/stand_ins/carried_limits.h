// A step's tasks get the soft limits that the script has set with `ulimit`, as under Slurm.
#pragma once

#include "proto/job.pb.h"

namespace muster {

using Limits = google::protobuf::RepeatedPtrField<v1::ResourceLimit>;

Limits OwnLimits();

// Sets this process's soft limits, as far as its own hard limits allow.
void AdoptSoftLimits(const Limits& limits);

}  // namespace muster
