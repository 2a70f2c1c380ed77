// Judges what `ctl check` has learnt, and lays it out: a row a host, then what to do.
#pragma once

#include <string>
#include <vector>

#include "ctl/check/probes.h"
#include "ctl/view/terminal.h"

namespace muster {

struct CheckedHost {
  v1::HostStatus status;
  ProbeResult probe;
};

struct Findings {
  std::vector<Row> table;
  std::vector<std::string> warnings;
  std::vector<std::string> failures;
};

Findings Judge(const std::vector<CheckedHost>& hosts, bool with_job);

}  // namespace muster
