#include "controller/backup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "common/base/status.h"
#include "common/os/files.h"
#include "controller/store/database.h"

namespace muster {
namespace {

absl::Status CopyInto(const std::string& folder, const std::string& copy) {
  std::vector<std::string> names = {"/format", "/join-token", "/admin.yaml"};
  ASSIGN_OR_RETURN(const std::vector<std::string> keys, ListFolder(folder + "/tls"));
  for (const std::string& key : keys) names.push_back("/tls/" + key);
  RETURN_IF_ERROR(MakeFolder(copy + "/tls"));
  for (const std::string& name : names) {
    ASSIGN_OR_RETURN(const std::string content, ReadFile(folder + name));
    RETURN_IF_ERROR(ReplaceFile(copy + name, content, Sync::kYes));
  }
  RETURN_IF_ERROR(Database::BackUp(folder + "/muster.db", copy + "/muster.db"));
  RETURN_IF_ERROR(SyncPath(copy + "/muster.db"));
  return SyncPath(copy);
}

}  // namespace

absl::Status BackUp(const std::string& folder, const std::string& copy) {
  struct stat database{};
  if (stat((folder + "/muster.db").c_str(), &database) != 0) {
    return ErrnoError("cannot find a controller's muster.db in ", folder);
  }
  // SQLite would leave files of its own there that the controller could not open.
  if (database.st_uid != geteuid()) return Refused("run this as the user who owns ", folder);
  if (PathExists(copy)) return Refused(copy, " exists; name a new folder");
  std::string draft = copy + ".partial-XXXXXX";
  if (mkdtemp(draft.data()) == nullptr) return ErrnoError("cannot make ", copy);
  absl::Status copied = CopyInto(folder, draft);
  if (copied.ok() && rename(draft.c_str(), copy.c_str()) != 0) {
    copied = ErrnoError("cannot make ", copy);
  }
  if (copied.ok()) return SyncPath(ParentFolder(copy));
  RemoveTree(draft).IgnoreError();
  return copied;
}

}  // namespace muster
