// What passes between `ctl up` and the `ctl join` that it runs on each host.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "common/base/address.h"
#include "common/input/flags.h"

namespace muster {

struct JoinSettings {
  std::string name;
  // Where the controller may be reached, likeliest first. They share one port.
  std::vector<Endpoint> controllers;
  // The user who ran `ctl up`.
  std::string owner;
  std::optional<std::string> devices;

  std::vector<std::string> ToFlags() const;
  void AddFlags(Flags& flags);
};

// `ctl join` prints this and then the address at which it reached the controller.
inline constexpr char kJoinedAt[] = "joined at ";

struct Joined {
  std::vector<std::string> failed;
  // One at which a host reached the controller.
  std::string address;

  // From what a `ctl join` printed, among whatever else.
  void Note(absl::string_view output);
};

void SayHowItFared(const std::string& host, const absl::Status& outcome);

}  // namespace muster
