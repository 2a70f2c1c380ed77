// Routes the packets of sessions between this host's processes and the controller, and starts a
// server for each session that another host opens here. It never looks inside a packet.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"

#include "agent/keeper/hook/job_socket.h"
#include "proto/agent.pb.h"

namespace muster {

class SessionRouter {
 public:
  struct Handlers {
    std::function<void(const v1::Relay&)> send;
    // Starts a session's server, which is to have the connection as its descriptor 3.
    std::function<absl::StatusOr<pid_t>(int connection)> start_server;
    // The command that this stand-in is waiting for has started ranks.
    std::function<void(pid_t)> on_carries_ranks;
  };

  SessionRouter(JobSocket& socket, Handlers handlers)
      : socket_(socket), handlers_(std::move(handlers)) {}

  void OnPacket(Client client, const v1::Packet& packet);
  void OnRelay(const v1::Relay& relay);
  void OnClosed(Client client);
  // If the process is a session's server, both ends of that session are told that it has ranks.
  void NoteRanksUnder(pid_t pid);

 private:
  // This host's end of a session.
  struct End {
    Client client;
    // Every field but the data.
    v1::Relay envelope;
  };

  // Returns null if this host's end of the session has gone, or cannot be started.
  End* FindOrStart(const v1::Relay& relay);
  absl::StatusOr<Client> StartServer();

  JobSocket& socket_;
  const Handlers handlers_;
  // By client id, which is also the number of a session that a stand-in here has opened.
  std::map<uint64_t, End> ends_;
  // The client ids of servers, by the stand-in's host and session. An entry outlives its server, so
  // that a repeated packet cannot run the command again.
  std::map<std::pair<uint32_t, uint64_t>, uint64_t> servers_;
};

}  // namespace muster
