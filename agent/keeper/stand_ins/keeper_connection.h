// A client's end of the job's socket, which proto/job_socket.proto describes.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

#include "common/os/fd.h"
#include "proto/job_socket.pb.h"

namespace muster {

class KeeperConnection {
 public:
  // `hook` is the folder that $MUSTER_HOOK names.
  static absl::StatusOr<KeeperConnection> Open(const std::string& hook);
  explicit KeeperConnection(Fd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }

  // Blocks until the keeper has room for the request.
  absl::Status Send(const v1::JobRequest& request) const;
  // Reads once from the socket, and blocks if nothing is there. It fails if the keeper has gone.
  absl::Status Read();
  // Returns the next of the replies that have been read. An `error` reply becomes a status.
  absl::StatusOr<std::optional<v1::JobReply>> Next();

  // Sends a request and waits for its reply.
  absl::StatusOr<v1::JobReply> Ask(const v1::JobRequest& request);

 private:
  Fd socket_;
  std::string incoming_;
};

// Fails the job with this message, whatever its script does next.
absl::Status FailJob(const std::string& hook, const std::string& message);

// Adds a sentence to the job's warnings.
absl::Status WarnJob(const std::string& hook, const std::string& message);

}  // namespace muster
