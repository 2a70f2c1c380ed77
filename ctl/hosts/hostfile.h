// Hostfiles, as mpirun and DeepSpeed take them.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "proto/job.pb.h"

namespace muster {

struct ListedHost {
  std::string name;
  // These two are empty or 0 where they are not given.
  std::string user;
  uint32_t slots = 0;

  // As ssh takes it.
  std::string Destination() const { return user.empty() ? name : user + "@" + name; }
};

// Lines are `host`, `host slots=8` or `host:8`, with an optional `user@`, and comments. The result
// is never empty. An error names `origin`, the line and its text.
absl::StatusOr<std::vector<ListedHost>> ParseHostfile(absl::string_view text,
                                                      absl::string_view origin);
absl::StatusOr<std::vector<ListedHost>> ReadHostList(const std::string& path);
// The same entries, between commas or spaces.
absl::StatusOr<std::vector<ListedHost>> ParseHostList(std::string text);

std::vector<v1::HostRequest> ToRequests(const std::vector<ListedHost>& hosts);
absl::StatusOr<std::vector<v1::HostRequest>> ReadHostfile(const std::string& path);

}  // namespace muster
