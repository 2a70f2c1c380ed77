// The files through which a keeper and its agent find each other.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace muster {

// The agent passes the keeper its socket, already listening, as this descriptor.
inline constexpr int kKeeperListenerFd = 3;

class AttemptFolder {
 public:
  explicit AttemptFolder(std::string path) : path_(std::move(path)) {}

  const std::string& path() const { return path_; }
  // An empty file that the agent makes first, and the keeper removes before it does anything.
  std::string unclaimed_mark() const { return path_ + "/unclaimed"; }
  // A StartRecord, written by the agent.
  std::string start_record() const { return path_ + "/start"; }
  // The keeper's last AttemptReport.
  std::string final_report() const { return path_ + "/report"; }
  // The path of the ranks' cgroup, if they have one.
  std::string cgroup_record() const { return path_ + "/cgroup"; }
  // The job's upload, from when the agent has fetched it until the keeper opens it.
  std::string upload() const { return path_ + "/upload"; }
  // Log records. The keeper appends to the highest-numbered segment and never goes back.
  std::string segment(uint64_t number) const {
    return absl::StrCat(path_, "/", kSegmentPrefix, absl::Dec(number, absl::kZeroPad10));
  }

  static constexpr char kSegmentPrefix[] = "spool-";
  static constexpr char kSocketName[] = "socket";

 private:
  std::string path_;
};

}  // namespace muster
