#include "common/os/disk.h"

#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <array>
#include <utility>

#include "common/base/status.h"

namespace muster {
namespace {

constexpr uint64_t kUnlimited = uint64_t{1} << 60;

// Network filesystems, by statfs's f_type. The kernel's headers lack the out-of-tree ones.
constexpr auto kRemoteKinds = std::to_array<std::pair<uint32_t, const char*>>({
    {0x6969, "NFS"},
    {0xFF534D42, "SMB"},
    {0xFE534D42, "SMB"},
    {0x0BD00BD0, "Lustre"},
    {0x47504653, "GPFS"},
    {0x19830326, "BeeGFS"},
    {0x00C36400, "CephFS"},
    {0x5346414F, "AFS"},
    {0x6B414653, "AFS"},
    {0x01021997, "9P"},
    {0x65735546, "FUSE"},
});

}  // namespace

absl::StatusOr<Disk> DiskOf(const std::string& path) {
  struct statfs usage{};
  struct stat info{};
  if (statfs(path.c_str(), &usage) != 0 || stat(path.c_str(), &info) != 0) {
    return ErrnoError("cannot look at the disk of ", path);
  }
  const uint64_t free_blocks = geteuid() == 0 ? usage.f_bfree : usage.f_bavail;
  // A total of 0 means that there is no limit.
  Disk disk{.device = info.st_dev,
            .free_bytes = usage.f_blocks == 0 ? kUnlimited : free_blocks * usage.f_frsize,
            .free_files = usage.f_files == 0 ? kUnlimited : usage.f_ffree,
            .read_only = (usage.f_flags & ST_RDONLY) != 0};
  for (const auto& [type, name] : kRemoteKinds) {
    if (std::cmp_equal(static_cast<uint32_t>(usage.f_type), type)) disk.remote_kind = name;
  }
  return disk;
}

}  // namespace muster
