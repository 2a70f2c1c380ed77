// The progress line of a job that has yet to start.
#pragma once

#include <memory>

#include "ctl/client/client.h"

namespace muster {

// On a terminal, shows how long the job has waited or prepared, and for what, until its ranks
// start.
class StartProgress {
 public:
  StartProgress(const ClientConfig& config, const v1::JobRef& job);
  StartProgress(const StartProgress&) = delete;
  StartProgress& operator=(const StartProgress&) = delete;
  ~StartProgress();

 private:
  struct Shared;
  const std::shared_ptr<Shared> shared_;
};

}  // namespace muster
