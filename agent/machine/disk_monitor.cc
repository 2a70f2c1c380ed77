#include "agent/machine/disk_monitor.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "common/base/text.h"

namespace muster {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(2);
constexpr uint64_t kLeastFreeBytes = uint64_t{1} << 20;
constexpr uint64_t kLeastFreeFiles = 16;

std::string FindTrouble(const std::string& folder) {
  struct statvfs disk{};
  if (statvfs(folder.c_str(), &disk) != 0 || (disk.f_flag & ST_RDONLY) != 0) {
    return "cannot write in " + Printable(folder);
  }
  const uint64_t free_bytes = (geteuid() == 0 ? disk.f_bfree : disk.f_bavail) * disk.f_frsize;
  // A total of 0 means that there is no limit.
  const bool full = (disk.f_blocks > 0 && free_bytes < kLeastFreeBytes) ||
                    (disk.f_files > 0 && disk.f_favail < kLeastFreeFiles);
  return full ? "has no space left in " + Printable(folder) : "";
}

}  // namespace

DiskMonitor::DiskMonitor(EventLoop& loop, std::string folder, Machine& machine)
    : folder_(std::move(folder)), machine_(machine), next_look_(loop, [this] { Look(); }) {
  Look();
}

void DiskMonitor::Look() {
  next_look_.After(kInterval);
  const std::string trouble = FindTrouble(folder_);
  if (std::exchange(reported_, trouble) == trouble) return;
  v1::AgentMessage message;
  message.mutable_condition()->set_trouble(trouble);
  machine_.TellController(message);
}

}  // namespace muster
