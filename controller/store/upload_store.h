// The files of uploads, and the limits on how much of the disk they take.
//
// Uploads cannot be pruned, since their jobs need them. If they filled the disk, those very jobs
// could never start. So together they get at most half of the space there is, and one user's a
// quarter.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"

#include "proto/api.pb.h"

namespace muster {

// One thread at a time, except for PathOf.
class UploadStore {
 public:
  UploadStore(std::string folder, uint64_t quota_bytes)
      : folder_(std::move(folder)), quota_bytes_(quota_bytes) {}

  // A job can name only its own user's uploads.
  std::string PathOf(const std::string& user, const std::string& id) const;

  // `prunable_bytes` is how much else on the disk would give way. If the piece is refused or cannot
  // be stored, the rest of its upload is removed.
  absl::Status Put(const std::string& user, const v1::PutUploadRequest& piece,
                   uint64_t prunable_bytes);

  // Removes those that are not `used`, if they are `spent` or have lain for long. Both are paths.
  absl::Status RemoveUnused(const std::set<std::string>& used, const std::set<std::string>& spent);

  const std::string& folder() const { return folder_; }

 private:
  struct Entry {
    std::string user;
    uint64_t bytes = 0;
  };

  // Reads the folder, the first time.
  absl::Status Scan();
  absl::Status CheckRoom(const std::string& user, uint64_t more_bytes,
                         uint64_t prunable_bytes) const;
  absl::Status Write(const std::string& path, const v1::PutUploadRequest& piece) const;
  void Remove(const std::string& path);

  const std::string folder_;
  const uint64_t quota_bytes_;
  bool scanned_ = false;
  std::map<std::string, Entry> by_path_;
};

}  // namespace muster
