#include "controller/logs/log_pruner.h"

#include <sys/stat.h>

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"

#include "common/base/logging.h"
#include "common/base/status.h"
#include "common/os/disk.h"
#include "common/os/files.h"
#include "controller/logs/log_file.h"

namespace muster {
namespace {

constexpr uint64_t kMib = uint64_t{1} << 20;

struct File {
  std::string path;
  // On the disk, which after a trim is less than its size.
  uint64_t bytes = 0;
  absl::Time last_write;
};

// Of the space that logs have or could take, how much they leave to the database and to uploads.
uint64_t ReserveOf(uint64_t space) { return std::clamp(space / 4, 2 * kMib, 1024 * kMib); }

absl::Status ListFiles(const std::string& folder, std::vector<File>& files) {
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolderIfThere(folder));
  for (const std::string& name : names) {
    std::string path = absl::StrCat(folder, "/", name);
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) return ErrnoError("cannot look at ", path);
    // Some file systems count blocks that they only hold ready past the end.
    files.push_back({.path = std::move(path),
                     .bytes = static_cast<uint64_t>(std::min(info.st_blocks * 512, info.st_size)),
                     .last_write = absl::TimeFromTimespec(info.st_mtim)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<LogPruner::Outcome> LogPruner::Prune(const Round& round) {
  unmeasured_.insert(round.written_folders.begin(), round.written_folders.end());
  if (!scanned_) {
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ListFolder(root_));
    for (const std::string& name : names) unmeasured_.insert(absl::StrCat(root_, "/", name));
    scanned_ = true;
  }
  // One folder that cannot be read must not keep all the others from being pruned.
  const std::set<std::string> changed = unmeasured_;
  absl::Status trouble;
  for (const std::string& folder : changed) trouble.Update(Measure(folder));

  ASSIGN_OR_RETURN(const Disk before, DiskOf(root_));
  const uint64_t space = total_bytes_ + before.free_bytes;
  const uint64_t reserve = ReserveOf(space);
  // Below a MiB, deleting logs would gain the database nothing.
  const uint64_t limit = std::min(limit_bytes_, std::max(space, reserve + kMib) - reserve);
  for (const std::string& folder : changed) {
    const auto usage = folders_.find(folder);
    if (usage != folders_.end() && usage->second.bytes > limit / 4) {
      trouble.Update(Trim({folder}, limit / 5));
    }
  }
  trouble.Update(RemoveOld(round, limit));
  RETURN_IF_ERROR(trouble);

  ASSIGN_OR_RETURN(const Disk after, DiskOf(root_));
  return Outcome{.log_bytes = total_bytes_,
                 .room_bytes = after.free_bytes - std::min(after.free_bytes, reserve / 2)};
}

absl::Status LogPruner::RemoveOld(const Round& round, uint64_t limit_bytes) {
  std::vector<std::string> active;
  std::vector<std::pair<absl::Time, const std::string*>> ended;
  std::vector<std::string> expired;
  // An early attempt's logs last as long as those of the job's last.
  std::map<uint64_t, absl::Time> last_write_of_job;
  for (const auto& [folder, usage] : folders_) {
    absl::Time& last = last_write_of_job[usage.job_id];
    last = std::max(last, usage.last_write);
  }
  for (const auto& [folder, usage] : folders_) {
    if (usage.job_id > round.last_job_id || round.active_jobs.contains(usage.job_id)) {
      active.push_back(folder);
    } else if (round.expired_jobs.contains(usage.job_id) ||
               last_write_of_job[usage.job_id] < round.expire_before) {
      expired.push_back(folder);
    } else if (total_bytes_ > limit_bytes) {
      ended.emplace_back(usage.last_write, &folder);
    }
  }
  for (const std::string& folder : expired) Remove(folder);
  std::ranges::sort(ended);
  for (const auto& [last_write, folder] : ended) {
    if (total_bytes_ > limit_bytes) Remove(std::string(*folder));
  }
  return total_bytes_ > limit_bytes ? Trim(active, limit_bytes / 5 * 4) : absl::OkStatus();
}

absl::Status LogPruner::Measure(const std::string& folder) {
  const std::string name = folder.substr(root_.size() + 1);
  Usage usage;
  std::vector<File> files;
  // What is not named JOB-ATTEMPT is not the store's.
  if (absl::SimpleAtoi(name.substr(0, name.find('-')), &usage.job_id)) {
    RETURN_IF_ERROR(ListFiles(folder, files));
  }
  unmeasured_.erase(folder);
  if (const auto known = folders_.extract(folder)) total_bytes_ -= known.mapped().bytes;
  if (files.empty()) return absl::OkStatus();
  for (const File& file : files) {
    usage.bytes += file.bytes;
    usage.last_write = std::max(usage.last_write, file.last_write);
  }
  folders_[folder] = usage;
  total_bytes_ += usage.bytes;
  return absl::OkStatus();
}

void LogPruner::Remove(const std::string& folder) {
  if (const absl::Status removed = RemoveTree(folder); !removed.ok()) {
    LogWarning(removed.message());
    unmeasured_.insert(folder);
  }
  total_bytes_ -= folders_.extract(folder).mapped().bytes;
}

absl::Status LogPruner::Trim(const std::vector<std::string>& folders, uint64_t target_bytes) {
  std::vector<File> files;
  for (const std::string& folder : folders) RETURN_IF_ERROR(ListFiles(folder, files));
  std::ranges::sort(files, {}, &File::bytes);
  // Each gets an equal part of what the smaller ones have left.
  for (size_t i = 0; i < files.size(); ++i) {
    const uint64_t kept = std::min(files[i].bytes, target_bytes / (files.size() - i));
    target_bytes -= kept;
    if (kept == files[i].bytes) continue;
    const absl::Status dropped = DropAllButLast(files[i].path, kept);
    if (!dropped.ok() && !std::exchange(warned_, true)) LogWarning(dropped.message());
  }
  for (const std::string& folder : folders) RETURN_IF_ERROR(Measure(folder));
  return absl::OkStatus();
}

}  // namespace muster
