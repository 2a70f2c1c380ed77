// Gets a host ready: the health check, the plan's steps, and then a look for the working folder and
// the programs. One runs at a time.
#pragma once

#include <functional>
#include <optional>

#include "agent/keeper/output.h"
#include "agent/keeper/step.h"
#include "common/event_loop.h"

namespace muster {

v1::Fault MakeFault(v1::Fault::Kind kind, absl::string_view message);

class Preparation {
 public:
  // Runs once, with nothing if the host is ready.
  using Done = std::function<void(const std::optional<v1::Fault>&)>;

  Preparation(EventLoop& loop, const v1::Plan& plan, Inheritance inheritance, Output& output,
              Done done);

  void Start();

  // Nothing more is started, and `done` does not run.
  void Abandon() { done_ = nullptr; }

  // Returns whether the child was one of its own.
  bool OnChildEnded(pid_t pid, int code, int signal);

  // What the steps so far hand down.
  const Inheritance& inheritance() const { return inheritance_; }

 private:
  static constexpr int kHealthCheck = -1;

  absl::StatusOr<RunningStep> StartCurrent();
  std::optional<v1::Fault> FindFault(const RunningStep& ended, int code, int signal);
  v1::Fault WithOutput(v1::Fault fault);
  void Finish(const std::optional<v1::Fault>& fault);

  const v1::Plan& plan_;
  const int32_t source_;
  Inheritance inheritance_;
  Output& output_;
  Done done_;
  // An index into the plan's steps. The look for programs is the one after the last.
  int number_;
  std::optional<RunningStep> running_;
  Event health_timeout_;
};

}  // namespace muster
