// What `ctl status` shows.
#pragma once

#include <string>

#include "proto/api.pb.h"

namespace muster {

// For standard output. `notice` is the job that ran its `notify`. That and `use` may be empty.
std::string ViewStatus(const v1::JobStatus& job, const v1::JobStatus& notice,
                       const v1::JobUse& usage);

}  // namespace muster
