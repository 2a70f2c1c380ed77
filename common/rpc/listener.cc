#include "common/rpc/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <climits>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"

#include "common/base/logging.h"
#include "common/base/status.h"

namespace muster::rpc {
namespace {

// Connections leave these free for the files that the server's threads have open at one time.
constexpr uint64_t kDescriptorsForFiles = 16;
// Long enough for gRPC to close a connection that has been shut down.
constexpr absl::Duration kPause = absl::Milliseconds(2);
// The kernel holds a connection back for so long while it sends nothing.
constexpr int kSilentSeconds = 30;

// The port lies at the same place in either family's address, so this serves for both.
using SocketAddress = sockaddr_in6;

Endpoint ToEndpoint(const SocketAddress& address) {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(reinterpret_cast<const sockaddr*>(&address), sizeof address, host.data(), host.size(),
              nullptr, 0, NI_NUMERICHOST);
  return {.host = std::string(absl::StripPrefix(host.data(), "::ffff:")),
          .port = ntohs(address.sin6_port)};
}

// Puts the port that it got into `port`.
Fd Listen(const addrinfo& found, uint16_t& port) {
  Fd fd(socket(found.ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto set = [&](int level, int option, int value) {
    setsockopt(fd.get(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_REUSEADDR, 1);
  set(IPPROTO_IPV6, IPV6_V6ONLY, 0);
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(IPPROTO_TCP, TCP_DEFER_ACCEPT, kSilentSeconds);
  SocketAddress address{};
  socklen_t size = found.ai_addrlen;
  std::memcpy(&address, found.ai_addr, size);
  address.sin6_port = htons(port);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(fd.get(), generic, size) != 0 || listen(fd.get(), INT_MAX) != 0 ||
      getsockname(fd.get(), generic, &size) != 0) {
    return {};
  }
  port = ntohs(address.sin6_port);
  return fd;
}

}  // namespace

Listener::Socket::Socket(Listener& listener, Fd bound)
    : fd(std::move(bound)),
      readable(listener.loop_, [this, &listener] { listener.Accept(*this); }) {}

Listener::Listener(ConnectionTable& connections)
    : connections_(connections), resume_(loop_, [this] { Resume(); }) {}

absl::StatusOr<uint16_t> Listener::Bind(const Endpoint& endpoint) {
  const bool everywhere = IsWildcard(endpoint.host);
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  uint16_t port = endpoint.port;
  // Either wildcard stands for both families. The IPv6 one serves both, where the kernel has it.
  for (const std::string& host :
       everywhere ? std::vector<std::string>{"::", "0.0.0.0"} : std::vector{endpoint.host}) {
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) continue;
    const absl::Cleanup release = [found] { freeaddrinfo(found); };
    for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
      if (Fd fd = Listen(*entry, port); fd.valid()) sockets_.emplace_back(*this, std::move(fd));
    }
    if (!sockets_.empty()) return port;
  }
  return Refused("cannot listen on ", endpoint.ToString(),
                 "; check that the address is this host's and that the port is free");
}

void Listener::Start(Handler handler) {
  handler_ = std::move(handler);
  Resume();
  loop_.RunInBackground();
}

void Listener::Accept(const Socket& socket) {
  const uint64_t limit = DescriptorLimit();
  if (!UsesFewerDescriptorsThan(limit - std::min(limit, kDescriptorsForFiles))) {
    if (absl::Now() - last_warning_ > absl::Minutes(1)) {
      last_warning_ = absl::Now();
      LogWarning("at the limit of ", limit,
                 " descriptors, so connections take turns; raise 'ulimit -n' or LimitNOFILE");
    }
    connections_.CloseOne();
    Pause();
    return;
  }
  SocketAddress peer{};
  socklen_t size = sizeof peer;
  const int connection = accept4(socket.fd.get(), reinterpret_cast<sockaddr*>(&peer), &size,
                                 SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (connection < 0) {
    if (errno != EAGAIN) Pause();
    return;
  }
  connections_.Add(connection, ToEndpoint(peer));
  handler_(socket.fd.get(), connection);
}

void Listener::Pause() {
  for (Socket& socket : sockets_) socket.readable.Cancel();
  resume_.After(kPause);
}

void Listener::Resume() {
  for (Socket& socket : sockets_) socket.readable.WhenReadable(socket.fd.get());
}

}  // namespace muster::rpc
