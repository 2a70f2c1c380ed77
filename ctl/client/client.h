// ctl's way to the controller.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "common/rpc/client.h"
#include "common/trust/client_config.h"

namespace muster {

// One thread at a time; give another a copy.
//
// If the first call cannot reach the controller it fails within seconds, saying what to do. After
// that, calls wait out a controller that is restarting or being replaced, and start again.
class Client {
 public:
  // From the config file.
  static absl::StatusOr<Client> Open();
  explicit Client(ClientConfig config);

  // For the second client of a command that has reached the controller with its first.
  void WaitOutRestarts() { reached_ = true; }

  // The request must be safe to repeat.
  template <typename Request, typename Reply>
  absl::StatusOr<Reply> Call(rpc::Method<Request, Reply> method, const Request& request) {
    Reply result;
    RETURN_IF_ERROR(Retry([&] { return Once(method, request, result); }));
    return result;
  }

  // For a request that is not: it is sent at most once.
  template <typename Request, typename Reply>
  absl::StatusOr<Reply> CallOnce(rpc::Method<Request, Reply> method, const Request& request) {
    Reply result;
    RETURN_IF_ERROR(Retry([&] { return Once(method, request, result); }, /*repeatable=*/false));
    return result;
  }

  // `on_reply` may change `request`, so that after a break the stream goes on where it stopped.
  template <typename Request, typename Reply, typename OnReply>
  absl::Status Stream(rpc::Method<Request, Reply> method, const Request& request,
                      OnReply on_reply) {
    return Retry([&] {
      return connection_.Call(method, config_.token.secret, request, absl::InfiniteDuration(),
                              [&](Reply& reply) {
                                OnAnswer();
                                return on_reply(reply);
                              });
    });
  }

  // Adds to a call's error what the user can do about it.
  absl::Status Explain(const absl::Status& status) const;

  const ClientConfig& config() const { return config_; }
  // Of the config's controllers, the one that calls now go to.
  const Endpoint& endpoint() const { return connection_.endpoint(); }

 private:
  static constexpr absl::Duration kCallLimit = absl::Seconds(30);

  template <typename Request, typename Reply>
  absl::Status Once(rpc::Method<Request, Reply> method, const Request& request, Reply& result) {
    return connection_.Call(method, config_.token.secret, request, kCallLimit, [&](Reply& reply) {
      OnAnswer();
      result = std::move(reply);
      return absl::OkStatus();
    });
  }

  absl::Status Retry(const std::function<absl::Status()>& call, bool repeatable = true);
  void OnAnswer();

  ClientConfig config_;
  rpc::Connection connection_;
  // For a cluster that `ctl up` started, a path that `ctl down` removes.
  std::string sign_of_life_;
  bool reached_ = false;
  bool complained_ = false;
};

}  // namespace muster
