#include "controller/store/upload_store.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/time/clock.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "common/os/disk.h"
#include "common/os/fd.h"
#include "common/os/files.h"

namespace muster {
namespace {

// An archive of what does not compress is a little larger than its files.
constexpr uint64_t kMaxArchiveBytes = kMaxUploadBytes + (kMaxUploadBytes / 16);
// How long one is kept that no job names, as when a submit was interrupted.
constexpr absl::Duration kUnusedFor = absl::Hours(1);

bool IsStale(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return errno == ENOENT;
  return absl::Now() - absl::TimeFromTimespec(info.st_mtim) > kUnusedFor;
}

}  // namespace

std::string UploadStore::PathOf(const std::string& user, const std::string& id) const {
  return absl::StrCat(folder_, "/", id, "-", user);
}

absl::Status UploadStore::Put(const std::string& user, const v1::PutUploadRequest& piece,
                              uint64_t prunable_bytes) {
  RETURN_IF_ERROR(CheckUploadId(piece.id()));
  if (piece.offset() > kMaxArchiveBytes - piece.data().size()) {
    return Invalid("the upload is larger than the limit of 1 GiB");
  }
  RETURN_IF_ERROR(MakeFolder(folder_));
  RETURN_IF_ERROR(Scan());
  const std::string path = PathOf(user, piece.id());
  Entry& entry = by_path_.try_emplace(path, Entry{.user = user}).first->second;
  const uint64_t end = std::max(entry.bytes, piece.offset() + piece.data().size());
  absl::Status stored =
      piece.offset() > entry.bytes
          ? absl::DataLossError("the controller has lost the start of the upload; submit again")
          : CheckRoom(user, end - entry.bytes, prunable_bytes);
  if (stored.ok()) stored = Annotate(Write(path, piece), "the controller cannot store the upload");
  entry.bytes = end;
  if (!stored.ok()) Remove(path);
  return stored;
}

absl::Status UploadStore::RemoveUnused(const std::set<std::string>& used,
                                       const std::set<std::string>& spent) {
  RETURN_IF_ERROR(Scan());
  std::vector<std::string> unused;
  for (const auto& [path, entry] : by_path_) {
    if (!used.contains(path) && (spent.contains(path) || IsStale(path))) unused.push_back(path);
  }
  for (const std::string& path : unused) Remove(path);
  return absl::OkStatus();
}

absl::Status UploadStore::Scan() {
  if (scanned_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolderIfThere(folder_));
  for (const std::string& name : names) {
    const std::string path = absl::StrCat(folder_, "/", name);
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) return ErrnoError("cannot look at ", path);
    by_path_[path] = {.user = name.substr(name.find('-') + 1),
                      .bytes = static_cast<uint64_t>(info.st_size)};
  }
  scanned_ = true;
  return absl::OkStatus();
}

absl::Status UploadStore::CheckRoom(const std::string& user, uint64_t more_bytes,
                                    uint64_t prunable_bytes) const {
  if (more_bytes == 0) return absl::OkStatus();
  uint64_t all = 0;
  uint64_t own = 0;
  for (const auto& [path, entry] : by_path_) {
    all += entry.bytes;
    if (entry.user == user) own += entry.bytes;
  }
  ASSIGN_OR_RETURN(const Disk disk, DiskOf(folder_));
  const uint64_t space = all + disk.free_bytes + prunable_bytes;
  if (own + more_bytes > std::min(quota_bytes_, space / 4)) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "your uploads would take more than ", FormatSize(std::min(quota_bytes_, space / 4)), ", ",
        quota_bytes_ <= space / 4 ? "the controller's --upload-quota"
                                  : "a quarter of the space on the controller's disk",
        "; wait for some of your jobs to end, cancel some, or leave more out with .gitignore"));
  }
  if (all + more_bytes > space / 2) {
    return absl::ResourceExhaustedError(
        absl::StrCat("all users' uploads would take more than ", FormatSize(space / 2),
                     ", half of the space on the controller's disk; wait for some jobs to end"));
  }
  return absl::OkStatus();
}

absl::Status UploadStore::Write(const std::string& path, const v1::PutUploadRequest& piece) const {
  ASSIGN_OR_RETURN(const Fd file, Open(path, O_WRONLY | O_CREAT));
  lseek(file.get(), static_cast<off_t>(piece.offset()), SEEK_SET);
  RETURN_IF_ERROR(WriteAll(file.get(), piece.data()));
  if (!piece.last()) return absl::OkStatus();
  for (const std::string& part : {path, folder_, ParentFolder(folder_)}) {
    RETURN_IF_ERROR(SyncPath(part));
  }
  return absl::OkStatus();
}

void UploadStore::Remove(const std::string& path) {
  if (unlink(path.c_str()) == 0 || errno == ENOENT) by_path_.erase(path);
}

}  // namespace muster
