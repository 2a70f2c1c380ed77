#include "agent/link/log_shipper.h"

#include <utility>
#include <vector>

#include "common/base/logging.h"
#include "common/os/files.h"

namespace muster {
namespace {

// For each attempt, so that one that floods holds back no other.
constexpr int kBatchesInFlight = 4;
constexpr absl::Duration kReopenDelay = absl::Seconds(1);

}  // namespace

LogShipper::LogShipper(const ControllerAccess& access, absl::Duration keep_for)
    : access_(access),
      keep_for_(keep_for),
      reopen_(loop_, [this] { Open(); }),
      reread_(loop_, [this] { Pump(); }),
      expiry_(loop_, [this] { Expire(); }) {
  Expire();
  loop_.RunInBackground();
}

void LogShipper::Add(const std::string& attempt_id, uint64_t job_id, const AttemptFolder& folder,
                     std::function<void()> on_delivered) {
  loop_.Post([=, this, on_delivered = std::move(on_delivered)] {
    spools_.emplace(
        attempt_id,
        Spool{.job_id = job_id, .reader = SpoolReader(folder), .on_delivered = on_delivered});
  });
}

void LogShipper::OnOutput(const std::string& attempt_id) {
  Change(attempt_id, [](Spool& spool) { spool.progress.unread = true; });
}

void LogShipper::OnSpoolComplete(const std::string& attempt_id) {
  Change(attempt_id, [](Spool& spool) { spool.complete = spool.progress.unread = true; });
}

void LogShipper::Discard(const std::string& attempt_id) {
  Change(attempt_id, [](Spool& spool) { spool.discarded = true; });
}

void LogShipper::OnControllerReached() {
  loop_.Post([this] { Open(); });
}

void LogShipper::OnControllerLost() {
  loop_.Post([this] { Close(); });
}

void LogShipper::SetClockOffset(absl::Duration offset) {
  loop_.Post([this, offset] { clock_offset_ = offset; });
}

void LogShipper::Change(const std::string& attempt_id, std::function<void(Spool&)> change) {
  loop_.Post([this, attempt_id, change = std::move(change)] {
    const auto spool = spools_.find(attempt_id);
    if (spool == spools_.end()) return;
    change(spool->second);
    Pump();
  });
}

void LogShipper::Open() {
  Close();
  const LogStream stream = access_.Open(rpc::kShipLogs, access_.host_secret, loop_);
  stream_ = stream;
  stream.OnClosed([this, stream](const absl::Status& status) {
    if (stream_ != stream) return;
    if (!absl::IsUnavailable(status)) LogWarning("cannot ship logs: ", status.message());
    Close();
    reopen_.After(kReopenDelay);
  });
  ReadAck(stream);
  Pump();
}

void LogShipper::Close() {
  reopen_.Cancel();
  if (stream_) stream_->Finish(absl::CancelledError());
  stream_.reset();
  awaiting_ack_.clear();
  for (auto& [id, spool] : spools_) {
    spool.reader.Rewind();
    spool.progress = {};
  }
}

void LogShipper::ReadAck(const LogStream& stream) {
  stream.Read([this, stream](const v1::LogAck& ack) {
    if (const auto awaited = awaiting_ack_.extract(ack.number())) awaited.mapped()();
    ReadAck(stream);
    Pump();
  });
}

void LogShipper::Pump() {
  if (!stream_) return;
  std::vector<std::string> done;
  for (auto& [id, spool] : spools_) {
    while (SendOutput(id, spool)) {
    }
    const Spool::Progress& progress = spool.progress;
    if (spool.complete && !progress.unread && progress.unacknowledged == 0) {
      if (spool.on_delivered) std::exchange(spool.on_delivered, nullptr)();
      if (spool.discarded && !progress.sent_any) done.push_back(id);
    }
    SyncIfDue(id, spool);
  }
  for (const std::string& id : done) Remove(id);
}

bool LogShipper::SendOutput(const std::string& attempt_id, Spool& spool) {
  if (!spool.progress.unread || spool.progress.unacknowledged >= kBatchesInFlight) return false;
  absl::StatusOr<std::string> records = spool.reader.Next();
  if (std::exchange(spool.read_error, records.status()) != records.status() && !records.ok()) {
    LogWarning("cannot read job ", spool.job_id,
               "'s output, and will try again: ", records.status().message());
  }
  if (!records.ok()) {
    reread_.After(kReopenDelay);
    return false;
  }
  v1::LogBatch batch;
  batch.set_records(*std::move(records));
  if (batch.records().empty()) {
    spool.progress.unread = false;
    return false;
  }
  spool.progress.sent_any = true;
  ++spool.progress.unacknowledged;
  Send(attempt_id, spool, std::move(batch), [](Spool& acked) { --acked.progress.unacknowledged; });
  return true;
}

void LogShipper::SyncIfDue(const std::string& attempt_id, Spool& spool) {
  Spool::Progress& progress = spool.progress;
  const bool last = spool.discarded && spool.complete && !progress.unread;
  const uint64_t segment = spool.reader.segment();
  if (progress.syncing || !progress.sent_any) return;
  if (!last && segment == progress.synced_before_segment) return;
  progress.syncing = true;
  v1::LogBatch batch;
  batch.set_sync(true);
  Send(attempt_id, spool, std::move(batch), [this, attempt_id, last, segment](Spool& acked) {
    acked.progress.syncing = false;
    acked.progress.synced_before_segment = segment;
    acked.reader.RemoveSegmentsBefore(segment);
    if (last) Remove(attempt_id);
  });
}

void LogShipper::Send(const std::string& attempt_id, Spool& spool, v1::LogBatch batch,
                      std::function<void(Spool&)> on_ack) {
  batch.set_job_id(spool.job_id);
  batch.set_attempt_id(attempt_id);
  batch.set_clock_offset_nanos(absl::ToInt64Nanoseconds(clock_offset_));
  batch.set_number(++batch_number_);
  awaiting_ack_[batch.number()] = [this, attempt_id, on_ack = std::move(on_ack)] {
    if (const auto acked = spools_.find(attempt_id); acked != spools_.end()) on_ack(acked->second);
  };
  if (stream_) stream_->Write(batch);
}

void LogShipper::Remove(const std::string& attempt_id) {
  const auto spool = spools_.extract(attempt_id);
  const absl::Status removed = RemoveTree(spool.mapped().reader.folder().path());
  if (!removed.ok()) LogWarning(removed.message());
}

void LogShipper::Expire() {
  for (const auto& [id, spool] : spools_) {
    spool.reader.RemoveSegmentsOlderThan(absl::Now() - keep_for_, spool.complete);
  }
  expiry_.After(std::min(keep_for_ / 4, absl::Hours(1)));
}

}  // namespace muster
