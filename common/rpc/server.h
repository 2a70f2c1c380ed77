// A TLS server whose calls run on event loops.
//
// It uses a completion queue, not gRPC's callback API: in gRPC 1.51 that API's threads sleep for
// 100 ms after each idle second, which would be added to a teardown now and then.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

#include "common/base/address.h"
#include "common/os/event_loop.h"
#include "common/rpc/method.h"
#include "common/rpc/stream.h"

namespace muster::rpc {

struct ServerIdentity {
  std::string key_pem;
  std::string certificate_pem;
};

// Once started, it serves until the process exits and must not be destroyed.
class Server {
 public:
  Server();
  ~Server();

  // Before Start. `handle` runs on `loop` with the caller's secret, before any message is read.
  template <typename Request, typename Reply, typename Handler>
  void Route(Method<Request, Reply> method, EventLoop& loop, Handler handle) {
    routes_[method.path] = {
        .loop = &loop, .handle = [handle](const std::string& secret, std::shared_ptr<Call> call) {
          handle(secret, Stream<Request, Reply>(std::move(call)));
        }};
  }

  // Returns the port, which the kernel chooses if the endpoint's is 0.
  absl::StatusOr<uint16_t> Start(const Endpoint& endpoint, const ServerIdentity& identity);

 private:
  struct Destination {
    EventLoop* loop;
    std::function<void(const std::string& secret, std::shared_ptr<Call>)> handle;
  };
  struct Grpc;
  class IncomingCall;

  std::map<std::string, Destination> routes_;
  std::unique_ptr<Grpc> grpc_;
};

}  // namespace muster::rpc
