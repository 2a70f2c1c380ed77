#pragma once

#include "absl/status/status.h"

#include "common/input/yaml.h"
#include "proto/job.pb.h"

namespace muster {

// Reads the value of `hosts`: a count, names, or a list whose entries may be maps.
absl::Status ReadHosts(const YamlNode& node, v1::JobSpec& spec);

}  // namespace muster
