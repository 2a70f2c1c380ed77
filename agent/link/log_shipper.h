// Sends the spools to the controller, and deletes each part once the controller has synced it.
//
// After any break it starts again from the oldest part still here. The controller drops what it has
// already, so nothing is lost even if that break was the controller losing power.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/time/time.h"

#include "agent/link/controller_access.h"
#include "agent/link/spool_reader.h"
#include "common/os/event_loop.h"

namespace muster {

// Has a thread of its own. Its public functions may be called from any, and return at once.
class LogShipper {
 public:
  // Output older than `keep_for` is dropped, sent or not.
  LogShipper(const ControllerAccess& access, absl::Duration keep_for);

  // `on_delivered` runs on the shipper's thread, once the controller has all of a complete spool.
  void Add(const std::string& attempt_id, uint64_t job_id, const AttemptFolder& folder,
           std::function<void()> on_delivered);
  void OnOutput(const std::string& attempt_id);
  void OnSpoolComplete(const std::string& attempt_id);
  // Removes the attempt's folder, once the controller has synced all of its output.
  void Discard(const std::string& attempt_id);

  // Follows the control stream, which notices sooner when the controller comes and goes.
  void OnControllerReached();
  void OnControllerLost();
  void SetClockOffset(absl::Duration offset);

 private:
  struct Spool {
    uint64_t job_id;
    SpoolReader reader;
    std::function<void()> on_delivered;
    bool complete = false;
    bool discarded = false;
    absl::Status read_error;

    // These start afresh with each stream.
    struct Progress {
      bool unread = true;
      bool sent_any = false;
      bool syncing = false;
      uint64_t synced_before_segment = 0;
      int unacknowledged = 0;
    } progress;
  };
  using LogStream = rpc::Stream<v1::LogAck, v1::LogBatch>;

  void Change(const std::string& attempt_id, std::function<void(Spool&)> change);
  void Open();
  void Close();
  void ReadAck(const LogStream& stream);
  void Pump();
  bool SendOutput(const std::string& attempt_id, Spool& spool);
  void SyncIfDue(const std::string& attempt_id, Spool& spool);
  void Send(const std::string& attempt_id, Spool& spool, v1::LogBatch batch,
            std::function<void(Spool&)> on_ack);
  void Remove(const std::string& attempt_id);
  void Expire();

  const ControllerAccess& access_;
  const absl::Duration keep_for_;
  EventLoop loop_;
  Event reopen_;
  Event reread_;
  Event expiry_;
  std::optional<LogStream> stream_;
  absl::Duration clock_offset_;
  std::map<std::string, Spool> spools_;
  uint64_t batch_number_ = 0;
  std::map<uint64_t, std::function<void()>> awaiting_ack_;
};

}  // namespace muster
