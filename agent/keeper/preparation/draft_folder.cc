#include "agent/keeper/preparation/draft_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"

#include "common/base/status.h"
#include "common/os/files.h"
#include "common/os/process_lock.h"
#include "common/os/procfs.h"

namespace muster {
namespace {

namespace fs = std::filesystem;

// A draft is FOLDER.partial-BOOT_ID-RANDOM. It holds its maker's lock, and this folder to be
// filled.
constexpr char kDraftMark[] = ".partial-";
constexpr char kContent[] = "/muster-unpacking";

// Some shared disks show a lock only to the machine that holds it, so only its age can tell that
// another machine's draft is abandoned.
constexpr absl::Duration kAbandonedAfter = absl::Hours(24);

// An upload may hold read-only folders, which even their owner cannot empty as they are.
void MakeFoldersWritable(const std::string& root) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, error);
       !error && entry != fs::recursive_directory_iterator(); entry.increment(error)) {
    if (fs::is_directory(entry->symlink_status(error))) chmod(entry->path().c_str(), S_IRWXU);
  }
}

// What cannot be removed is no reason to fail a job, and the next sweep tries again.
void Discard(const std::string& draft, absl::StatusOr<Fd> lock) {
  MakeFoldersWritable(draft + kContent);
  if (!RemoveTree(draft + kContent).ok()) return;
  // NFS cannot remove a folder while a file in it is open.
  if (lock.ok()) lock->Close();
  RemoveTree(draft).IgnoreError();
}

bool MayBeAbandonedDraft(const std::string& path, const std::string& own_mark) {
  struct stat info{};
  if (lstat(path.c_str(), &info) != 0 || !S_ISDIR(info.st_mode) || info.st_uid != geteuid()) {
    return false;
  }
  const bool old = absl::Now() - absl::FromTimeT(info.st_mtime) > kAbandonedAfter;
  // Its maker takes the lock before it makes the content.
  return (old || absl::StrContains(path, own_mark)) && PathExists(path + kContent);
}

void SweepDrafts(const std::string& parent, const std::string& own_mark) {
  // A shared folder may let its users write but not list.
  const absl::StatusOr<std::vector<std::string>> names = ListFolder(parent);
  if (!names.ok()) return;
  for (const std::string& name : *names) {
    const std::string path = absl::StrCat(parent, "/", name);
    if (!absl::StrContains(name, kDraftMark) || !MayBeAbandonedDraft(path, own_mark)) continue;
    if (absl::StatusOr<Fd> lock = LockFolder(path); lock.ok()) Discard(path, std::move(lock));
  }
}

absl::Status FillAndRename(const std::string& content, const std::string& folder,
                           const std::function<absl::Status()>& fill) {
  RETURN_IF_ERROR(MakeFolder(content));
  if (chdir(content.c_str()) != 0) return ErrnoError("cannot enter ", content);
  RETURN_IF_ERROR(fill());
  if (rename(content.c_str(), folder.c_str()) != 0 && errno != ENOTEMPTY && errno != EEXIST) {
    return ErrnoError("cannot make ", folder);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status MakeThroughDraft(const std::string& folder,
                              const std::function<absl::Status()>& fill) {
  ASSIGN_OR_RETURN(const std::string boot_id, BootId());
  const std::string own_mark = absl::StrCat(kDraftMark, absl::StripAsciiWhitespace(boot_id), "-");
  RETURN_IF_ERROR(MakeFolder(ParentFolder(folder)));
  SweepDrafts(ParentFolder(folder), own_mark);

  std::string draft = absl::StrCat(folder, own_mark, "XXXXXX");
  if (mkdtemp(draft.data()) == nullptr) return ErrnoError("cannot make ", folder);
  // On a disk that has no locks this fails, but then so does every sweep's try to take the lock.
  absl::StatusOr<Fd> lock = LockFolder(draft);
  absl::Status made = FillAndRename(draft + kContent, folder, fill);
  Discard(draft, std::move(lock));
  return made;
}

}  // namespace muster
