#include "common/os/account.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {
namespace {

constexpr size_t kEntryBytes = size_t{64} << 10;

v1::Account NamelessSelf() {
  v1::Account account;
  account.set_name(absl::StrCat(geteuid()));
  account.set_uid(geteuid());
  account.set_gid(getegid());
  const char* home = std::getenv("HOME");
  account.set_home(home != nullptr ? home : "/");
  account.set_shell("/bin/sh");
  return account;
}

absl::Status DirectoryError(int number, absl::string_view whose) {
  return absl::UnavailableError(
      absl::StrCat(absl::ErrnoToStatus(number, absl::StrCat("cannot look up ", whose)).message(),
                   "; check that the directory service, such as LDAP or SSSD, answers and has it"));
}

}  // namespace

absl::StatusOr<std::string> CurrentUserName() {
  std::vector<char> buffer(kEntryBytes);
  passwd entry{};
  passwd* found = nullptr;
  const int error = getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &found);
  if (found != nullptr) return entry.pw_name;
  // A container may have no /etc/passwd at all.
  if (error == 0 || error == ENOENT) return absl::StrCat(geteuid());
  return DirectoryError(error, "this process's own account");
}

absl::StatusOr<v1::Account> LookUpOwnAccount() {
  ASSIGN_OR_RETURN(const std::string name, CurrentUserName());
  return LookUpAccount(name);
}

std::string HomeFolder() {
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home != '\0') return home;
  return LookUpOwnAccount().value_or(v1::Account()).home();
}

std::string ExpandHome(const std::string& path, const std::string& home) {
  return path.starts_with('~') ? home + path.substr(1) : path;
}

absl::Status CheckUserName(const std::string& name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("._-@\\$", c);
  };
  if (!name.empty() && name.size() <= 255 && name[0] != '-' && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return Invalid(Quoted(name), " is not a Unix user's name");
}

absl::StatusOr<v1::Account> LookUpAccount(const std::string& name) {
  std::vector<char> buffer(kEntryBytes);
  passwd entry{};
  passwd* found = nullptr;
  const int error = getpwnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) {
    if (name == absl::StrCat(geteuid())) return NamelessSelf();
    if (error != 0) return DirectoryError(error, "the account " + Quoted(name));
    return absl::NotFoundError(absl::StrCat("there is no account named ", Quoted(name)));
  }
  v1::Account account;
  account.set_name(name);
  account.set_uid(entry.pw_uid);
  account.set_gid(entry.pw_gid);
  account.set_home(entry.pw_dir);
  account.set_shell(entry.pw_shell);

  int count = 64;
  std::vector<gid_t> groups(count);
  while (getgrouplist(name.c_str(), entry.pw_gid, groups.data(), &count) < 0) groups.resize(count);
  account.mutable_groups()->Assign(groups.begin(), groups.begin() + count);
  return account;
}

}  // namespace muster
