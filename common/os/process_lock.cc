#include "common/os/process_lock.h"

#include <fcntl.h>

#include "common/base/status.h"
#include "common/os/pidfd.h"

namespace muster {
namespace {

// POSIX locks, unlike flock's, name their holder and do not pass to children.
constexpr struct flock kWholeFile = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

pid_t Holder(const Fd& file) {
  struct flock lock = kWholeFile;
  return fcntl(file.get(), F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

}  // namespace

absl::StatusOr<Fd> LockFolder(const std::string& folder) {
  ASSIGN_OR_RETURN(Fd file, Open(folder + "/lock", O_RDWR | O_CREAT));
  if (fcntl(file.get(), F_SETLK, &kWholeFile) == 0) return file;
  if (errno != EAGAIN && errno != EACCES) return ErrnoError("cannot lock ", folder);
  return absl::AlreadyExistsError(absl::StrCat(folder, " is in use by process ", Holder(file)));
}

Fd OpenLockHolder(const std::string& folder) {
  const absl::StatusOr<Fd> file = Open(folder + "/lock", O_RDWR);
  if (!file.ok()) return {};
  const pid_t holder = Holder(*file);
  Fd process = OpenProcess(holder);
  return Holder(*file) == holder ? std::move(process) : Fd();
}

}  // namespace muster
