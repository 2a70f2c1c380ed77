// An HTTP server on an event loop, by libevent. Debian has no static cpp-httplib.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"

#include "common/base/address.h"
#include "common/os/event_loop.h"

struct bufferevent;
struct evconnlistener;
struct evhttp;
struct evhttp_request;
struct ssl_ctx_st;

namespace muster {

struct HttpRequest {
  std::string path;
  // What follows "Authorization: Bearer".
  std::string secret;
  std::string body;
};

struct HttpReply {
  int status = 200;
  std::string type = "text/plain; charset=utf-8";
  std::string body;
};

HttpReply ToHttp(const absl::Status& error);

// Files in PEM.
struct HttpsFiles {
  std::string certificate;
  std::string key;
};

// Use it only on its loop, or before that runs. It must not be destroyed.
class HttpServer {
 public:
  // To be called once, on the loop.
  using Respond = std::function<void(const HttpReply&)>;
  using Handler = std::function<void(const HttpRequest&, const Respond&)>;

  HttpServer(EventLoop& loop, Handler handler);

  absl::Status UseTls(const HttpsFiles& files);
  // Returns the port, which the kernel chooses if the endpoint's is 0.
  absl::StatusOr<uint16_t> Listen(const Endpoint& endpoint);

 private:
  bufferevent* OnConnection(event_base* base);
  void AcceptIfThereIsRoom();
  void OnRequest(evhttp_request* request) const;

  const Handler handler_;
  evhttp* const http_;
  evconnlistener* listener_ = nullptr;
  ssl_ctx_st* tls_ = nullptr;
  Event next_try_;
};

}  // namespace muster
