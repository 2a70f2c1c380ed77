// Puts what `ctl cp` receives in its place.
//
// The archive comes from the job, which may have made it to write elsewhere. So it is unpacked in a
// new folder, beneath which it must stay. Only when it is whole is it moved to its place, by steps
// that follow no link.
#pragma once

#include <cstdint>
#include <filesystem>
#include <future>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

#include "common/os/fd.h"
#include "ctl/view/terminal.h"

namespace muster {

class Download {
 public:
  // As with cp, a `destination` that is a folder gets the copy inside it. This changes the
  // process's current folder.
  static absl::StatusOr<std::unique_ptr<Download>> Start(const std::string& source,
                                                         const std::string& destination);
  Download(const Download&) = delete;
  Download& operator=(const Download&) = delete;
  ~Download();

  // Takes the next of the bytes that proto/visit.proto's PackRequest describes.
  absl::Status Add(absl::string_view data);
  absl::Status Finish();

  const std::string& target() const { return target_; }
  uint64_t total_bytes() const;

 private:
  Download(std::string target, std::string draft, Pipe pipe);

  const std::string target_;
  // Set if the target is a file that was there before.
  const std::optional<std::filesystem::file_time_type> target_time_;
  const std::string draft_;
  Fd archive_;
  std::shared_future<absl::Status> extracted_;
  std::string heading_;
  uint64_t received_ = 0;
  ProgressLine progress_;
};

}  // namespace muster
