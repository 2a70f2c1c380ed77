#include "agent/machine/interface_choice.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"

#include "common/base/text.h"
#include "common/os/environment.h"

namespace muster {
namespace {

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
