// A job's `notify` command runs as a small unlisted job of its own. So it starts once, outlasts a
// restart of any daemon, is held to a time limit, and has logs.
#pragma once

#include <vector>

#include "controller/cluster/host.h"

namespace muster {

v1::JobSpec MakeNotice(const v1::JobRecord& job, const v1::JobStatus& status);

// On the first of the job's hosts that is connected, even a drained one. If all are lost, on any
// that would have the user. Empty if it must wait.
std::vector<v1::JobHost> PlaceNotice(const v1::JobRecord& notice, const Hosts& hosts);

}  // namespace muster
