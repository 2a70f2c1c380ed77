#include "agent/machine/disk_monitor.h"

#include "common/base/text.h"
#include "common/os/background.h"
#include "common/os/disk.h"

namespace muster {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(2);
constexpr absl::Duration kPatience = absl::Seconds(10);
constexpr uint64_t kLeastFreeBytes = uint64_t{1} << 20;
constexpr uint64_t kLeastFreeFiles = 16;

std::string FindTrouble(const std::string& folder) {
  const absl::StatusOr<Disk> disk = DiskOf(folder);
  if (!disk.ok()) return Printable(disk.status().message());
  if (disk->read_only) return "cannot write in " + Printable(folder);
  const bool full = disk->free_bytes < kLeastFreeBytes || disk->free_files < kLeastFreeFiles;
  return full ? "has no space left in " + Printable(folder) : "";
}

}  // namespace

DiskMonitor::DiskMonitor(EventLoop& loop, std::string folder, Machine& machine)
    : loop_(loop),
      folder_(std::move(folder)),
      machine_(machine),
      next_look_(loop, [this] { Look(); }),
      overdue_(loop, [this] { Report("gets no answer from the disk of " + Printable(folder_)); }) {
  Report(FindTrouble(folder_));
  next_look_.After(kInterval);
}

void DiskMonitor::Look() {
  overdue_.After(kPatience);
  InBackground(
      loop_, [this] { return FindTrouble(folder_); },
      [this](const std::string& trouble) {
        overdue_.Cancel();
        next_look_.After(kInterval);
        Report(trouble);
      });
}

void DiskMonitor::Report(const std::string& trouble) {
  if (std::exchange(reported_, trouble) == trouble) return;
  v1::AgentMessage message;
  message.mutable_condition()->set_trouble(trouble);
  machine_.TellController(message);
}

}  // namespace muster
