// Whether a job whose latest attempt has failed is to be started again.
#pragma once

#include <string>

#include "absl/time/time.h"

#include "proto/records.pb.h"

namespace muster {

struct RestartDecision {
  bool restart = false;
  // How long to wait before it.
  absl::Duration backoff;
  // Why not, for a job that has `restarts`.
  std::string why_not;
};

// It knows nothing of cancels and timeouts.
RestartDecision DecideRestart(const v1::JobRecord& job);

}  // namespace muster
