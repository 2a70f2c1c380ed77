// `ctl run --local`: a private cluster, shaped to one job.
#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"

#include "common/os/fd.h"
#include "common/trust/client_config.h"
#include "proto/job.pb.h"

namespace muster {

// The cluster ends with this process, even if it is killed.
class Rehearsal {
 public:
  // Changes the job where this machine makes that necessary, and says so.
  static absl::StatusOr<Rehearsal> Start(v1::JobSpec& spec);

  const ClientConfig& config() const { return config_; }

  // Returns once the cluster is gone.
  void End();

 private:
  ClientConfig config_;
  // A second ctl, which takes the cluster down when the lifeline closes.
  Fd guardian_;
  Fd lifeline_;
};

}  // namespace muster
