// A stand-in's end of a session: one command, running on one of the job's hosts.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/keeper/stand_ins/job_view.h"
#include "agent/keeper/stand_ins/session.h"
#include "proto/session.pb.h"

namespace muster {

class RemoteCommand {
 public:
  // Any of these may be left out. None may destroy the command.
  struct Handlers {
    std::function<void()> on_started;
    std::function<void(const v1::TaskOutput&)> on_output;
    std::function<void(const v1::ToStandIn::Exited&)> on_exit;
    // `wants_input` may have become true.
    std::function<void()> on_input_taken;
    // Runs last. It gets the highest exit status of the tasks, as a shell would give it.
    std::function<void(const absl::StatusOr<int>&)> on_end;
  };

  static absl::StatusOr<std::unique_ptr<RemoteCommand>> Start(EventLoop& loop, const JobView& job,
                                                              uint32_t host,
                                                              v1::SessionCommand command,
                                                              Handlers handlers);
  RemoteCommand(EventLoop& loop, KeeperConnection keeper, uint32_t host, Handlers handlers);

  // These do nothing once the command has ended. Empty input stands for its end.
  void SendInput(const std::string& data);
  void Signal(int signal);
  void CloseStream(uint32_t stream);
  void StopWaitingForAbsentHost() { session_.StopWaitingForAbsentPeer(); }

  bool is_running() const { return session_.is_open(); }
  bool wants_input() const { return !is_running() || untaken_input_ < ReliableStream::kWindow; }

 private:
  void OnMessage(const std::string& bytes);
  void End(const absl::StatusOr<int>& result);

  Handlers handlers_;
  Session session_;
  size_t untaken_input_ = 0;
  int status_ = 0;
};

// Returns a command of one task.
v1::SessionCommand CommandOf(const Words& argv);

// The same for a user's command to ssh or pdsh. The job waits for what that leaves running.
v1::SessionCommand SshCommandOf(const Words& argv);

// Returns the variables that the job's commands start with on this host.
absl::StatusOr<Environment> StartingVariables(const JobView& job);

// A name that the job does not know may be what `hostname` prints on one of its hosts. If `names`
// has one, this asks them all.
absl::Status LearnUnknownNames(JobView& job, const Words& names);

// Returns the machine ranks of these hosts.
absl::StatusOr<std::vector<uint32_t>> FindHosts(JobView& job, const Words& names);

}  // namespace muster
