#include "controller/logs/log_pruner.h"

#include <sys/stat.h>

#include <algorithm>

#include "absl/strings/numbers.h"

#include "common/base/logging.h"
#include "common/os/files.h"
#include "controller/logs/log_file.h"

namespace muster {
namespace {

struct File {
  std::string path;
  // On the disk, which after a trim is less than its size.
  uint64_t bytes = 0;
  absl::Time last_write;
};

void ListFiles(const std::string& folder, std::vector<File>& files) {
  for (const std::string& name : ListFolder(folder).value_or(std::vector<std::string>())) {
    std::string path = absl::StrCat(folder, "/", name);
    struct stat info{};
    if (stat(path.c_str(), &info) != 0) continue;
    // Some file systems count blocks that they only hold ready past the end.
    files.push_back({.path = std::move(path),
                     .bytes = static_cast<uint64_t>(std::min(info.st_blocks * 512, info.st_size)),
                     .last_write = absl::TimeFromTimespec(info.st_mtim)});
  }
}

}  // namespace

void LogPruner::Prune(const Round& round) {
  std::set<std::string> changed = round.written_folders;
  if (!std::exchange(scanned_, true)) {
    for (const std::string& name : ListFolder(root_).value_or(std::vector<std::string>())) {
      changed.insert(absl::StrCat(root_, "/", name));
    }
  }
  for (const std::string& folder : changed) {
    Measure(folder);
    const auto usage = folders_.find(folder);
    if (usage != folders_.end() && usage->second.bytes > limit_bytes_ / 4) {
      Trim({folder}, limit_bytes_ / 5);
    }
  }

  std::vector<std::string> active;
  std::vector<std::pair<absl::Time, const std::string*>> ended;
  std::vector<std::string> expired;
  for (const auto& [folder, usage] : folders_) {
    if (usage.job_id > round.last_job_id || round.active_jobs.contains(usage.job_id)) {
      active.push_back(folder);
    } else if (round.expired_jobs.contains(usage.job_id) ||
               usage.last_write < round.expire_before) {
      expired.push_back(folder);
    } else if (total_bytes_ > limit_bytes_) {
      ended.emplace_back(usage.last_write, &folder);
    }
  }
  for (const std::string& folder : expired) Remove(folder);
  std::ranges::sort(ended);
  for (const auto& [last_write, folder] : ended) {
    if (total_bytes_ > limit_bytes_) Remove(std::string(*folder));
  }
  if (total_bytes_ > limit_bytes_) Trim(active, limit_bytes_ / 5 * 4);
}

void LogPruner::Measure(const std::string& folder) {
  if (const auto known = folders_.extract(folder)) total_bytes_ -= known.mapped().bytes;
  const std::string name = folder.substr(root_.size() + 1);
  Usage usage;
  std::vector<File> files;
  ListFiles(folder, files);
  // What is not named JOB-ATTEMPT is not the store's.
  if (files.empty() || !absl::SimpleAtoi(name.substr(0, name.find('-')), &usage.job_id)) return;
  for (const File& file : files) {
    usage.bytes += file.bytes;
    usage.last_write = std::max(usage.last_write, file.last_write);
  }
  folders_[folder] = usage;
  total_bytes_ += usage.bytes;
}

void LogPruner::Remove(const std::string& folder) {
  if (const absl::Status removed = RemoveTree(folder); !removed.ok()) LogWarning(removed.message());
  total_bytes_ -= folders_.extract(folder).mapped().bytes;
}

void LogPruner::Trim(const std::vector<std::string>& folders, uint64_t target_bytes) {
  std::vector<File> files;
  for (const std::string& folder : folders) ListFiles(folder, files);
  std::ranges::sort(files, {}, &File::bytes);
  // Each gets an equal part of what the smaller ones have left.
  for (size_t i = 0; i < files.size(); ++i) {
    const uint64_t kept = std::min(files[i].bytes, target_bytes / (files.size() - i));
    target_bytes -= kept;
    if (kept == files[i].bytes) continue;
    const absl::Status dropped = DropAllButLast(files[i].path, kept);
    if (!dropped.ok() && !std::exchange(warned_, true)) LogWarning(dropped.message());
  }
  for (const std::string& folder : folders) Measure(folder);
}

}  // namespace muster
