#include "agent/machine/health_monitor.h"

#include <algorithm>

#include "agent/attempts/mark.h"
#include "agent/keeper/preparation/step.h"
#include "agent/machine/host_plan.h"
#include "agent/machine/sweep.h"
#include "common/base/logging.h"
#include "common/base/times.h"
#include "common/os/background.h"
#include "common/os/start_program.h"

namespace muster {
namespace {

constexpr absl::Duration kFirstPause = absl::Seconds(1);
constexpr absl::Duration kLongestPause = absl::Minutes(1);

bool Passes(const v1::HealthCheck& check, const std::string& mark) {
  Environment env;
  Apply(check.env(), env);
  const absl::StatusOr<ProgramResult> result =
      RunProgram(HealthCheckCommand(check), env, FromProto(check.timeout()));
  // Whatever this misses has the same mark at the next check.
  KillMarked(mark).IgnoreError();
  return result.ok() && result->status == 0;
}

}  // namespace

HealthMonitor::HealthMonitor(EventLoop& loop, const MachineSettings& settings,
                             const Attempts& attempts, Machine& machine)
    : loop_(loop),
      settings_(settings),
      attempts_(attempts),
      machine_(machine),
      next_check_(loop, [this] { Check(); }) {}

void HealthMonitor::OnHeartbeatAck(const v1::HeartbeatAck& ack) {
  wanted_ = ack.has_health_recheck() ? std::optional(ack.health_recheck()) : std::nullopt;
  if (!wanted_) {
    pause_ = absl::ZeroDuration();
    next_check_.Cancel();
  } else if (!checking_ && !next_check_.pending()) {
    next_check_.After(pause_);
  }
}

void HealthMonitor::Check() {
  const auto in_use = attempts_.GpusInUse();
  const auto is_in_use = [&](const std::string& id) { return in_use.contains(id); };
  // A check may load its GPUs heavily, so it keeps off a job's.
  if (!wanted_ || std::ranges::any_of(wanted_->gpu_ids(), is_in_use)) return;
  checking_ = true;
  const std::string mark = MarkOf("health", settings_.host_name);
  InBackground(
      loop_,
      [mark, check = HealthCheckFor(settings_, wanted_->job_id(), wanted_->gpu_ids(), mark)] {
        return Passes(check, mark);
      },
      std::bind_front(&HealthMonitor::OnChecked, this));
}

void HealthMonitor::OnChecked(bool passed) {
  checking_ = false;
  pause_ = std::clamp(2 * pause_, kFirstPause, kLongestPause);
  if (!passed) return;
  LogInfo("the health check passes again");
  v1::AgentMessage message;
  message.mutable_health_passed();
  machine_.TellController(message);
}

}  // namespace muster
