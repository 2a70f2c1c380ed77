// A stand-in's standard output and error, to which it writes what its remote commands send back.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "agent/keeper/stand_ins/job_view.h"
#include "agent/keeper/stand_ins/keeper_connection.h"
#include "proto/session.pb.h"

namespace muster {

class OwnStreams {
 public:
  // This also blocks SIGPIPE, so that Write can report a reader that has gone.
  static absl::StatusOr<OwnStreams> Open(const JobView& job);

  // Has the command send back each stream that does not lead straight to the log.
  void AskBack(v1::SessionCommand& command) const;

  // Returns false if the stream cannot be written. What is `logged` is not logged a second time.
  bool Write(uint32_t stream, const std::string& data, bool logged);

 private:
  OwnStreams(KeeperConnection keeper, v1::JobReply::Streams streams)
      : keeper_(std::move(keeper)), streams_(std::move(streams)) {}

  KeeperConnection keeper_;
  v1::JobReply::Streams streams_;
};

// Writes "PROGRAM: MESSAGE" as a line of standard error.
void Complain(absl::string_view program, absl::string_view message);

}  // namespace muster
