// Accepts the server's connections in gRPC's place. gRPC 1.51 would accept until no descriptor is
// left for a file, and after the first failure it never accepts again.
#pragma once

#include <cstdint>
#include <functional>
#include <list>

#include "absl/status/statusor.h"

#include "common/base/address.h"
#include "common/os/event_loop.h"
#include "common/os/fd.h"
#include "common/rpc/connection_table.h"

namespace muster::rpc {

// It has a thread of its own, and once started must not be destroyed.
class Listener {
 public:
  // Gets the listening socket and a new connection, which it then owns.
  using Handler = std::function<void(int listening, int connection)>;

  explicit Listener(ConnectionTable& connections);

  // Binds each address of the endpoint's host. Returns the port, which the kernel chooses if the
  // endpoint's is 0.
  absl::StatusOr<uint16_t> Bind(const Endpoint& endpoint);
  void Start(Handler handler);

 private:
  struct Socket {
    Socket(Listener& listener, Fd bound);

    Fd fd;
    Event readable;
  };

  void Accept(const Socket& socket);
  void Pause();
  void Resume();

  ConnectionTable& connections_;
  Handler handler_;
  EventLoop loop_;
  std::list<Socket> sockets_;
  Event resume_;
  absl::Time last_warning_ = absl::InfinitePast();
};

}  // namespace muster::rpc
