// The controller's HTTP port: the dashboard, /metrics and /healthz.
#pragma once

#include <optional>

#include "controller/monitoring/metrics.h"
#include "controller/service/gate.h"
#include "dashboard/dashboard.h"

namespace muster {

struct WebSettings {
  std::optional<Endpoint> listen;
  // Empty for plain HTTP.
  HttpsFiles files;
};

// It has a thread of its own, and must not be destroyed.
class WebService {
 public:
  WebService(const Gate& gate, EventLoop& control_loop, const Coordinator& coordinator,
             Credentials& credentials, const Metrics& metrics);

  // Before the control loop runs. The dashboard calls the controller at `rpc`, as ctl does.
  absl::Status Start(const WebSettings& settings, const Endpoint& rpc, const std::string& ca_pem);

 private:
  void Handle(const HttpRequest& request, const HttpServer::Respond& respond);
  HttpReply AnswerOnControlLoop(const HttpRequest& request) const;

  EventLoop& control_loop_;
  const Coordinator& coordinator_;
  Credentials& credentials_;
  const Metrics& metrics_;
  EventLoop loop_;
  HttpServer server_;
  std::optional<Dashboard> dashboard_;
  v1::WebAddress address_;
};

}  // namespace muster
