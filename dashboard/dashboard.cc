#include "dashboard/dashboard.h"

#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

#include "common/base/json.h"
#include "common/trust/view_key.h"
#include "dashboard/assets.h"

namespace muster {
namespace {

// A streamed reply is cut off after this many bytes. The page asks again for the rest.
constexpr size_t kMostReplyBytes = size_t{1} << 20;

HttpReply ServeAsset(absl::string_view path) {
  const absl::string_view name = path == "/" ? "index.html" : absl::StripPrefix(path, "/");
  const std::optional<absl::string_view> content = FindAsset(name);
  if (!content) return ToHttp(absl::NotFoundError("there is no such page"));
  absl::string_view type = "text/html";
  if (absl::EndsWith(name, ".js")) type = "text/javascript";
  if (absl::EndsWith(name, ".css")) type = "text/css";
  if (absl::EndsWith(name, ".svg")) type = "image/svg+xml";
  return {.type = absl::StrCat(type, "; charset=utf-8"), .body = std::string(*content)};
}

template <typename Request, typename Reply>
void Gather(const rpc::Stream<Reply, Request>& call, const std::shared_ptr<Reply>& merged) {
  call.Read([call, merged](const Reply& reply) {
    merged->MergeFrom(reply);
    merged->ByteSizeLong() < kMostReplyBytes ? Gather(call, merged)
                                             : call.Finish(absl::CancelledError());
  });
}

}  // namespace

Dashboard::Dashboard(EventLoop& loop, Endpoint controller, std::string ca_pem)
    : loop_(loop), controller_(std::move(controller)), ca_pem_(std::move(ca_pem)) {}

void Dashboard::Handle(const HttpRequest& request, const HttpServer::Respond& respond) {
  const auto pass_any = [&](auto... methods) {
    return (this->Pass(methods, request, respond) || ...);
  };
  if (!std::apply(pass_any, rpc::kViewMethods)) respond(ServeAsset(request.path));
}

template <typename Request, typename Reply>
bool Dashboard::Pass(rpc::Method<Request, Reply> method, const HttpRequest& request,
                     const HttpServer::Respond& respond) {
  const absl::string_view path = method.path;
  if (request.path != absl::StrCat("/api", path.substr(path.rfind('/')))) return false;
  Request message;
  absl::Status valid = FromJson(request.body.empty() ? "{}" : request.body, message);
  if (!IsViewKey(request.secret)) {
    valid = absl::UnauthenticatedError("run 'ctl dashboard' to sign in");
  }
  if (!valid.ok()) {
    respond(ToHttp(valid));
    return true;
  }
  if constexpr (std::is_same_v<Request, v1::ReadLogsRequest>) message.clear_follow();

  if (!dialer_) dialer_.emplace();
  if (!connection_) connection_.emplace(controller_, ca_pem_);
  const auto call = dialer_->Open(method, *connection_, request.secret, loop_);
  const auto reply = std::make_shared<Reply>();
  call.Write(message);
  call.OnClosed([this, reply, respond](const absl::Status& status) {
    if (status.ok() || reply->ByteSizeLong() >= kMostReplyBytes) {
      respond({.type = "application/json", .body = ToShortJson(*reply)});
    } else if (absl::IsUnavailable(status)) {
      connection_.reset();
      respond(ToHttp(absl::UnavailableError("cannot reach the controller")));
    } else {
      respond(ToHttp(status));
    }
  });
  Gather(call, reply);
  return true;
}

}  // namespace muster
