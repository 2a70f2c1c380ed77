// The web page, and the calls that it makes: POST /api/NAME, with the RPC's request as JSON.
//
// It is a client like any other, so it has no rights but those of the key that the page sends.
#pragma once

#include <optional>
#include <string>

#include "common/rpc/client.h"
#include "dashboard/http_server.h"

namespace muster {

// Use it only on its loop. It must not be destroyed.
class Dashboard {
 public:
  Dashboard(EventLoop& loop, Endpoint controller, std::string ca_pem);

  void Handle(const HttpRequest& request, const HttpServer::Respond& respond);

 private:
  // Returns whether the request is for that method.
  template <typename Request, typename Reply>
  bool Pass(rpc::Method<Request, Reply> method, const HttpRequest& request,
            const HttpServer::Respond& respond);

  EventLoop& loop_;
  const Endpoint controller_;
  const std::string ca_pem_;
  // Made when the first call comes.
  std::optional<rpc::Dialer> dialer_;
  std::optional<rpc::Connection> connection_;
};

}  // namespace muster
