// Where the controller is, and this host's credentials for it.
#pragma once

#include <string>

#include "common/base/address.h"
#include "common/rpc/client.h"
#include "common/trust/token.h"

namespace muster {

struct ControllerAccess {
  rpc::Dialer& dialer;
  Endpoint endpoint;
  Token join_token;
  // Made by this agent. The controller knows it once the host has joined.
  std::string host_secret;

  // Each call gets a new connection of its own.
  template <typename Request, typename Reply>
  rpc::Stream<Reply, Request> Open(rpc::Method<Request, Reply> method, const std::string& secret,
                                   EventLoop& loop) const {
    return dialer.Open(method, rpc::Connection(endpoint, join_token.ca_pem), secret, loop);
  }
};

}  // namespace muster
