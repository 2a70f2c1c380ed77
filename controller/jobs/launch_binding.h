// Turns the wishes of all hosts into one launch.
#pragma once

#include <string>

#include "proto/records.pb.h"

namespace muster {

// Lays the attempt's ranks out anew, and gives each assignment its `launch`. Every host's report
// must have a wish. Returns a warning of what the job overrode, or "".
std::string BindLaunch(const v1::JobSpec& spec, v1::AttemptRecord& attempt);

}  // namespace muster
