// Brings a job's upload from the controller into a file, on a thread of its own.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/status.h"

#include "agent/link/controller_access.h"
#include "proto/job.pb.h"

namespace muster {

// It waits out a controller that is away. Destroying it ends the fetch soon after.
class UploadFetch {
 public:
  // `done` runs on that thread. The file appears only when it is whole.
  UploadFetch(const ControllerAccess& access, const std::string& attempt_id,
              const v1::Upload& upload, const std::string& path,
              std::function<void(const absl::Status&)> done);
  UploadFetch(const UploadFetch&) = delete;
  UploadFetch& operator=(const UploadFetch&) = delete;
  ~UploadFetch() { *abandoned_ = true; }

 private:
  const std::shared_ptr<std::atomic<bool>> abandoned_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace muster
