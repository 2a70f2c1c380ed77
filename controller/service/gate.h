// The only way that services are routed to, so that none can be reached without a credential.
#pragma once

#include <string>

#include "common/rpc/server.h"
#include "controller/service/credentials.h"

namespace muster {

class Gate {
 public:
  Gate(rpc::Server& server, Credentials& credentials)
      : server_(server), credentials_(credentials) {}

  // `handle` gets the caller, the call and its first message. Nothing of a stranger's is read.
  template <typename Request, typename Reply, typename Handler>
  void Route(rpc::Method<Request, Reply> method, Caller::Role needed, EventLoop& loop,
             Handler handle) const {
    const bool only_views = rpc::OnlyViews(method);
    server_.Route(method, loop,
                  [&credentials = credentials_, &loop, needed, only_views, handle](
                      const std::string& secret, const rpc::Stream<Request, Reply>& call) {
                    const absl::StatusOr<Caller> caller = credentials.Admit(
                        secret, needed,
                        {.loop = &loop, .call = call.Weak(), .only_views = only_views});
                    if (!caller.ok()) {
                      call.Finish(caller.status());
                      return;
                    }
                    call.Identify(caller->name(), needed == Caller::HOST || needed == Caller::JOIN);
                    call.Read([=](Request& request) { handle(*caller, call, request); });
                  });
  }

 private:
  rpc::Server& server_;
  Credentials& credentials_;
};

}  // namespace muster
