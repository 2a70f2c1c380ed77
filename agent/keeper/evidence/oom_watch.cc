#include "agent/keeper/evidence/oom_watch.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/os/files.h"

namespace muster {
namespace {

constexpr absl::Duration kInterval = absl::Seconds(5);
// A large process takes seconds to die, and its parent more to notice.
constexpr absl::Duration kRecent = absl::Seconds(15);
constexpr size_t kMostKills = 64;
// The kernel's fixed number for the first PID namespace.
constexpr ino_t kFirstPidNamespace = 0xEFFFFFFC;

// The file that counts this cgroup's kills, under either version of cgroups, or "".
std::string FindCounter() {
  const std::string groups = ReadFile("/proc/self/cgroup").value_or("");
  std::vector<std::string> paths;
  for (absl::string_view line : absl::StrSplit(groups, '\n')) {
    line.remove_prefix(line.find(':') + 1);
    if (absl::ConsumePrefix(&line, "memory:")) {
      paths.push_back(absl::StrCat("/sys/fs/cgroup/memory", line, "/memory.oom_control"));
      // A container may have its own group mounted as the root.
      paths.emplace_back("/sys/fs/cgroup/memory/memory.oom_control");
    } else if (absl::ConsumePrefix(&line, ":")) {
      paths.push_back(absl::StrCat("/sys/fs/cgroup", line, "/memory.events"));
    }
  }
  const auto found = std::ranges::find_if(paths, PathExists);
  return found == paths.end() ? "" : *found;
}

bool PidsAreTheKernels() {
  struct stat info{};
  return stat("/proc/self/ns/pid", &info) != 0 || info.st_ino == kFirstPidNamespace;
}

}  // namespace

OomWatch::OomWatch(EventLoop& loop, const SteadyClock& clock)
    : clock_(clock), next_look_(loop, [this] { Look(); }) {}

void OomWatch::Start(const Cgroup& ranks) {
  kernel_log_ = Open("/dev/kmsg", O_RDONLY | O_NONBLOCK).value_or(Fd());
  lseek(kernel_log_.get(), 0, SEEK_END);
  counts_only_ranks_ = PathExists(ranks.memory_events_file());
  counter_path_ = counts_only_ranks_ ? ranks.memory_events_file() : FindCounter();
  count_ = CountKills();
  next_look_.After(kInterval);
}

std::optional<v1::OomKill> OomWatch::Find(pid_t rank, uid_t user) {
  Look();
  std::optional<v1::OomKill> found;
  for (const auto& [seen, line] : kills_) {
    const bool own =
        absl::StrContains(line, absl::StrCat("Killed process ", rank, " (")) && PidsAreTheKernels();
    // Another user's process is no sign, and none of this one's business.
    const bool users =
        !counts_only_ranks_ && absl::StrContains(line, absl::StrCat(" UID:", user, " "));
    if (!own && (clock_.Now() - seen > kRecent || (line.empty() ? found.has_value() : !users))) {
      continue;
    }
    found.emplace().set_evidence(line.empty() ? "the count of OOM kills rose in " + counter_path_
                                              : line);
    found->set_certain(own || counts_only_ranks_);
    if (own) break;
  }
  return found;
}

void OomWatch::Look() {
  next_look_.After(kInterval);
  ReadKernelLog();
  if (const std::optional<uint64_t> count = CountKills()) {
    if (count_ && *count_ < *count) kills_.push_back({.seen = clock_.Now()});
    count_ = count;
  }
  while (kills_.size() > kMostKills) kills_.pop_front();
}

// Each read gives one record: "PRIORITY,NUMBER,TIME,FLAGS;TEXT\n".
void OomWatch::ReadKernelLog() {
  std::array<char, 8192> buffer;
  while (true) {
    const ssize_t size = read(kernel_log_.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EPIPE) continue;  // Some were overwritten.
    if (size <= 0) return;
    absl::string_view record(buffer.data(), size);
    record = record.substr(0, record.find('\n'));
    record.remove_prefix(record.find(';') + 1);
    if (absl::StrContains(record, ": Killed process ")) {
      kills_.push_back({.seen = clock_.Now(), .line = std::string(record)});
    }
  }
}

std::optional<uint64_t> OomWatch::CountKills() const {
  const std::string counters = ReadFile(counter_path_).value_or("");
  for (absl::string_view line : absl::StrSplit(counters, '\n')) {
    if (uint64_t count = 0;
        absl::ConsumePrefix(&line, "oom_kill ") && absl::SimpleAtoi(line, &count)) {
      return count;
    }
  }
  return std::nullopt;
}

}  // namespace muster
