#include "agent/interfaces.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"

#include "common/environment.h"
#include "common/fd.h"
#include "common/text.h"

namespace muster {
namespace {

std::string AddressText(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, sizeof(sockaddr_storage), text.data(), text.size(), nullptr, 0,
              NI_NUMERICHOST);
  return text.data();
}

// The address that this host would use to reach that one. Nothing is sent.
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

std::string InterfaceFor(const v1::Assignment& assignment,
                         const std::vector<Interface>& interfaces) {
  auto found = std::ranges::find(interfaces, assignment.host().address(), &Interface::address);
  // Behind NAT, the host's address is on none of its interfaces.
  if (found == interfaces.end()) {
    found = std::ranges::find(interfaces, SourceAddressFor(assignment.master_addr()),
                              &Interface::address);
  }
  return found == interfaces.end() ? "" : found->name;
}

// Gloo takes whole names. The others take prefixes, whole names after `=`, or exclusions after `^`.
bool NamesAny(const std::string& variable, const std::string& value,
              const std::set<std::string>& names) {
  if (value.empty() || value.starts_with('^')) return true;
  const std::vector<std::string> wanted = SplitList(value.substr(value.starts_with('=') ? 1 : 0));
  const bool gloo = variable.starts_with("GLOO");
  const auto present = [&](const std::string& entry) {
    const auto next = names.lower_bound(entry.substr(0, entry.find(':')));
    return next != names.end() &&
           (gloo || value.starts_with('=') ? *next == entry : next->starts_with(entry));
  };
  return gloo ? std::ranges::all_of(wanted, present) : std::ranges::any_of(wanted, present);
}

}  // namespace

std::vector<Interface> ListInterfaces() {
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return {};
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = all; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
      continue;
    interfaces.push_back({.name = entry->ifa_name, .address = AddressText(address)});
  }
  freeifaddrs(all);
  return interfaces;
}

void ChooseInterfaces(const v1::Assignment& assignment, const std::vector<Interface>& interfaces,
                      v1::Plan& plan) {
  if (const std::string name = InterfaceFor(assignment, interfaces); !name.empty()) {
    Variables& defaults = *plan.mutable_default_env();
    AddVariable(defaults, "GLOO_SOCKET_IFNAME", name);
    AddVariable(defaults, "NCCL_SOCKET_IFNAME", "=" + name);
    if (assignment.vendor() == v1::ASCEND) AddVariable(defaults, "HCCL_SOCKET_IFNAME", "=" + name);
  }
  std::set<std::string> names;
  for (const Interface& interface : interfaces) names.insert(interface.name);
  Environment env;
  Apply(plan.base_env(), env);
  for (const char* variable : {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "HCCL_SOCKET_IFNAME"}) {
    if (NamesAny(variable, env[variable], names)) continue;
    plan.add_notes(Printable(absl::StrCat("warning: ", variable, "=", env[variable],
                                          " names an interface that ", assignment.host().name(),
                                          " lacks (it has ", absl::StrJoin(names, ", "),
                                          "); unset it, and Muster chooses on each host")));
  }
}

}  // namespace muster
