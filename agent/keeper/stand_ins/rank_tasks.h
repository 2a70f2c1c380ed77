// Tasks that the keeper starts as the job's ranks. The server acts as their launcher, on the job's
// socket.
#pragma once

#include <functional>
#include <optional>

#include "agent/keeper/stand_ins/keeper_connection.h"
#include "agent/keeper/stand_ins/tasks.h"
#include "common/os/environment.h"
#include "common/os/event_loop.h"

namespace muster {

class RankTasks : public Tasks {
 public:
  // If the keeper declines, `on_declined` runs and no handler does.
  RankTasks(EventLoop& loop, v1::SessionCommand command, Environment shared, Handlers handlers,
            std::function<void()> on_declined);

  absl::Status Start();

  void Signal(int signal) override;
  void PauseOutput(bool paused) override;

 private:
  absl::Status Receive();
  absl::Status Handle(const v1::JobReply& reply);
  absl::Status StartRanks();
  void End(const absl::Status& status);

  v1::SessionCommand command_;
  Environment shared_;
  Handlers handlers_;
  std::function<void()> on_declined_;
  std::optional<KeeperConnection> keeper_;
  Event readable_;
  bool started_ = false;
};

}  // namespace muster
