#include "common/os/interfaces.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>

#include "absl/cleanup/cleanup.h"

#include "common/base/status.h"
#include "common/os/fd.h"

namespace muster {
namespace {

std::string AddressText(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, sizeof(sockaddr_storage), text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  return text.data();
}

}  // namespace

absl::StatusOr<std::vector<Interface>> ListInterfaces() {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return ErrnoError("cannot list the network interfaces");
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = all; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
      continue;
    }
    interfaces.push_back({.name = entry->ifa_name, .address = AddressText(address)});
  }
  freeifaddrs(all);
  return interfaces;
}

std::string SourceAddressFor(const std::string& peer) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(peer.c_str(), "9", &hints, &found) != 0) return "";
  const absl::Cleanup release = [found] { freeaddrinfo(found); };
  const Fd probe(socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  auto* own_address = reinterpret_cast<sockaddr*>(&own);
  const bool routed = connect(probe.get(), found->ai_addr, found->ai_addrlen) == 0 &&
                      getsockname(probe.get(), own_address, &size) == 0;
  return routed ? AddressText(own_address) : "";
}

}  // namespace muster
