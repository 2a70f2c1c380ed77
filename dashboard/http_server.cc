#include "dashboard/http_server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <utility>

#include "absl/strings/strip.h"
#include "openssl/err.h"
#include "openssl/ssl.h"

#include "common/base/status.h"
#include "common/os/fd.h"
#include "event2/buffer.h"
#include "event2/bufferevent.h"
#include "event2/bufferevent_ssl.h"
#include "event2/event.h"
#include "event2/http.h"
#include "event2/listener.h"

namespace muster {
namespace {

constexpr int kMostRequestBytes = 256 << 10;
// Longer than a look at a job's stacks takes.
constexpr int kIdleSeconds = 60;

// Even if users' text got into the page as markup, it could run nothing and fetch nothing.
constexpr std::array<std::pair<const char*, const char*>, 4> kHeaders = {{
    {"Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "no-referrer"},
    {"Cache-Control", "no-store"},
}};

void Send(evhttp_request* request, const HttpReply& reply) {
  evkeyvalq* headers = evhttp_request_get_output_headers(request);
  for (const auto& [name, value] : kHeaders) evhttp_add_header(headers, name, value);
  evhttp_add_header(headers, "Content-Type", reply.type.c_str());
  evbuffer_add(evhttp_request_get_output_buffer(request), reply.body.data(), reply.body.size());
  evhttp_send_reply(request, reply.status, nullptr, nullptr);
}

}  // namespace

HttpReply ToHttp(const absl::Status& error) {
  int status = 400;
  if (absl::IsUnauthenticated(error)) status = 401;
  if (absl::IsPermissionDenied(error)) status = 403;
  if (absl::IsNotFound(error)) status = 404;
  if (absl::IsAborted(error)) status = 409;
  if (absl::IsUnavailable(error)) status = 503;
  return {.status = status, .body = absl::StrCat(error.message(), "\n")};
}

HttpServer::HttpServer(EventLoop& loop, Handler handler)
    : handler_(std::move(handler)),
      http_(evhttp_new(loop.base())),
      next_try_(loop, [this] { AcceptIfThereIsRoom(); }) {
  // libevent would write of a client's faults on standard error.
  event_set_log_callback([](int, const char*) {});
  evhttp_set_allowed_methods(http_, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
  evhttp_set_max_headers_size(http_, kMostRequestBytes);
  evhttp_set_max_body_size(http_, kMostRequestBytes);
  evhttp_set_timeout(http_, kIdleSeconds);
  evhttp_set_bevcb(
      http_,
      [](event_base* base, void* self) {
        return static_cast<HttpServer*>(self)->OnConnection(base);
      },
      this);
  evhttp_set_gencb(
      http_,
      [](evhttp_request* request, void* self) {
        static_cast<HttpServer*>(self)->OnRequest(request);
      },
      this);
}

absl::Status HttpServer::UseTls(const HttpsFiles& files) {
  SSL_CTX* context = SSL_CTX_new(TLS_server_method());
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1 ||
      SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    SSL_CTX_free(context);
    ERR_clear_error();
    return Invalid("cannot use ", files.certificate, " and ", files.key,
                   "; they must be a certificate and its key, in PEM, that this user can read");
  }
  tls_ = context;
  return absl::OkStatus();
}

absl::StatusOr<uint16_t> HttpServer::Listen(const Endpoint& endpoint) {
  evhttp_bound_socket* bound =
      evhttp_bind_socket_with_handle(http_, endpoint.host.c_str(), endpoint.port);
  if (bound == nullptr) {
    return Refused("cannot listen on ", endpoint.ToString(),
                   "; check that the address is this host's and that the port is free");
  }
  listener_ = evhttp_bound_socket_get_listener(bound);
  const int listener = evhttp_bound_socket_get_fd(bound);
  const int on = 1;
  setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // The port lies at the same place in either family's address.
  sockaddr_in6 address{};
  socklen_t size = sizeof address;
  getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

// Returns a TLS buffer for the new connection, or null to have libevent make a plain one.
bufferevent* HttpServer::OnConnection(event_base* base) {
  AcceptIfThereIsRoom();
  if (tls_ == nullptr) return nullptr;
  return bufferevent_openssl_socket_new(base, -1, SSL_new(tls_), BUFFEREVENT_SSL_ACCEPTING,
                                        BEV_OPT_CLOSE_ON_FREE);
}

// Anyone can connect without a key, so a quarter of the descriptors is left to agents and ctl.
void HttpServer::AcceptIfThereIsRoom() {
  if (UsesFewerDescriptorsThan(DescriptorLimit() / 4 * 3)) {
    evconnlistener_enable(listener_);
  } else {
    evconnlistener_disable(listener_);
    next_try_.After(absl::Milliseconds(100));
  }
}

// libevent keeps a request until it is answered, even if its connection closes.
void HttpServer::OnRequest(evhttp_request* request) const {
  const absl::string_view authorization = absl::NullSafeStringView(
      evhttp_find_header(evhttp_request_get_input_headers(request), "Authorization"));
  evbuffer* body = evhttp_request_get_input_buffer(request);
  HttpRequest parsed{.path = std::string(absl::NullSafeStringView(
                         evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)))),
                     .secret = std::string(absl::StripPrefix(authorization, "Bearer ")),
                     .body = std::string(evbuffer_get_length(body), '\0')};
  evbuffer_remove(body, parsed.body.data(), parsed.body.size());
  handler_(parsed, [request](const HttpReply& reply) { Send(request, reply); });
}

}  // namespace muster
