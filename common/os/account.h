// Unix accounts.
#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "proto/keeper.pb.h"

namespace muster {

// This process's user. One with no name, as in some containers, goes by its number.
absl::StatusOr<std::string> CurrentUserName();

// $HOME, else the home folder of this process's user.
std::string HomeFolder();

// Puts `home` in place of a leading `~`.
std::string ExpandHome(const std::string& path, const std::string& home);

// Whether it could be a user's name, in /etc/passwd or a directory service.
absl::Status CheckUserName(const std::string& name);

// These may block for long on a directory service that is down. The error is NOT_FOUND only if
// every source of accounts answered.
absl::StatusOr<v1::Account> LookUpAccount(const std::string& name);
absl::StatusOr<v1::Account> LookUpOwnAccount();

}  // namespace muster
