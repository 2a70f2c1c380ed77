// Runs a health check that has failed again, until it passes, so that its host can return to
// service with no admin.
#pragma once

#include <optional>

#include "agent/attempts/attempts.h"
#include "agent/machine/machine_settings.h"
#include "common/os/event_loop.h"

namespace muster {

// It belongs to its loop, and must not be destroyed.
class HealthMonitor {
 public:
  HealthMonitor(EventLoop& loop, const MachineSettings& settings, const Attempts& attempts,
                Machine& machine);

  // The controller asks with every pulse, for as long as it wants the check to be run.
  void OnHeartbeatAck(const v1::HeartbeatAck& ack);

 private:
  void Check();
  void OnChecked(bool passed);

  EventLoop& loop_;
  const MachineSettings& settings_;
  const Attempts& attempts_;
  Machine& machine_;
  std::optional<v1::HealthRecheck> wanted_;
  bool checking_ = false;
  absl::Duration pause_;
  Event next_check_;
};

}  // namespace muster
