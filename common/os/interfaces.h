// This machine's network interfaces.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace muster {

// One for each address.
struct Interface {
  std::string name;
  std::string address;
};

absl::StatusOr<std::vector<Interface>> ListInterfaces();

// The address that this machine would use to reach that one, or "". Nothing is sent.
std::string SourceAddressFor(const std::string& peer);

}  // namespace muster
