#include "agent/keeper/preparation.h"

#include <unistd.h>

#include "absl/strings/ascii.h"

#include "common/signals.h"
#include "common/status.h"
#include "common/text.h"

namespace muster {

v1::Fault MakeFault(v1::Fault::Kind kind, absl::string_view message) {
  v1::Fault fault;
  fault.set_kind(kind);
  fault.set_message(Printable(message));
  return fault;
}

Preparation::Preparation(EventLoop& loop, const v1::Plan& plan, Inheritance inheritance,
                         Output& output, Done done)
    : plan_(plan),
      source_(HostSource(plan.machine_rank())),
      inheritance_(std::move(inheritance)),
      output_(output),
      done_(std::move(done)),
      number_(plan.has_health_check() ? kHealthCheck : 0),
      health_timeout_(loop, [this] {
        const std::string limit = ShortDuration(FromProto(plan_.health_check().timeout()));
        Finish(WithOutput(MakeFault(v1::Fault::UNHEALTHY, "the health check took over " + limit)));
      }) {}

void Preparation::Start() {
  output_.ClearTail(source_);
  absl::StatusOr<RunningStep> started = StartCurrent();
  if (started.ok()) {
    running_ = *std::move(started);
  } else {
    Finish(MakeFault(v1::Fault::HOST, started.status().message()));
  }
}

bool Preparation::OnChildEnded(pid_t pid, int code, int signal) {
  if (!running_ || running_->pid != pid) return false;
  const RunningStep ended = std::exchange(running_, std::nullopt).value_or(RunningStep());
  health_timeout_.Cancel();
  if (!done_) return true;
  const std::optional<v1::Fault> fault = FindFault(ended, code, signal);
  fault || number_++ == plan_.steps_size() ? Finish(fault) : Start();
  return true;
}

absl::StatusOr<RunningStep> Preparation::StartCurrent() {
  ASSIGN_OR_RETURN(const Fd output, output_.AddPipe(source_, v1::LogChunk::STDOUT));
  if (number_ == kHealthCheck) {
    health_timeout_.After(FromProto(plan_.health_check().timeout()));
    return StartHealthCheck(plan_.health_check(), output.get());
  }
  if (number_ < plan_.steps_size()) {
    return StartStep(plan_.steps(number_), plan_.account(), inheritance_, output.get());
  }
  Inheritance as_for_ranks = inheritance_;
  as_for_ranks.env = RankEnvironment(inheritance_.env, plan_, v1::RankPlan());
  ASSIGN_OR_RETURN(const pid_t pid,
                   Spawn({.account = plan_.account(),
                          .inheritance = as_for_ranks,
                          .argv = {plan_.programs().begin(), plan_.programs().end()},
                          .descriptors = {{STDERR_FILENO, output.get()}},
                          .check_only = true}));
  return RunningStep{.pid = pid};
}

std::optional<v1::Fault> Preparation::FindFault(const RunningStep& ended, int code, int signal) {
  const bool is_step = number_ != kHealthCheck && number_ < plan_.steps_size();
  const std::string name = is_step ? plan_.steps(number_).name() : "the health check";
  // So that the next step's tail holds nothing of this one's.
  const Tail& tail = output_.TailOf(source_);
  if (code != 0 || signal != 0) {
    if (number_ == plan_.steps_size()) {
      return MakeFault(v1::Fault::PREPARE, absl::StripAsciiWhitespace(tail.Text()));
    }
    return WithOutput(MakeFault(is_step ? v1::Fault::PREPARE : v1::Fault::UNHEALTHY,
                                absl::StrCat(name, " ", DescribeExit(code, signal))));
  }
  if (!is_step || !plan_.steps(number_).inherited()) return std::nullopt;
  absl::StatusOr<Inheritance> legacy = ReadLegacy(ended);
  if (!legacy.ok()) {
    return MakeFault(v1::Fault::PREPARE, absl::StrCat(name, " ", legacy.status().message()));
  }
  inheritance_ = *std::move(legacy);
  return std::nullopt;
}

v1::Fault Preparation::WithOutput(v1::Fault fault) {
  fault.set_last_output(output_.TailOf(source_).Text());
  return fault;
}

void Preparation::Finish(const std::optional<v1::Fault>& fault) {
  if (const Done done = std::exchange(done_, nullptr)) done(fault);
}

}  // namespace muster
