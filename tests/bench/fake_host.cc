#include "tests/bench/fake_host.h"

#include <csignal>
#include <utility>

#include "absl/strings/str_format.h"

#include "agent/machine/ports.h"
#include "common/base/times.h"
#include "common/base/version.h"

namespace muster {
namespace {

constexpr int kGpus = 8;

v1::HostInfo Describe() {
  v1::HostInfo info;
  info.set_version(Version());
  info.set_allow_root(true);
  for (int i = 0; i < kGpus; ++i) {
    v1::Device& device = *info.add_devices();
    device.set_id(absl::StrCat(i));
    device.set_model("NVIDIA H100 80GB HBM3");
  }
  return info;
}

}  // namespace

FakeHost::FakeHost(EventLoop& loop, ControllerAccess access, int number, Listener listener)
    : loop_(loop),
      access_(std::move(access)),
      listener_(std::move(listener)),
      link_(loop, access_, absl::StrFormat("fake%05d", number),
            {.gather_reports = [this](const auto& take) { take(attempts_.Reports()); },
             .on_order = [this](const v1::Order& order) { attempts_.OnOrder(order); },
             .on_heartbeat_ack = [](const v1::HeartbeatAck&) {},
             .on_reached = [this] { listener_("needs logs"); },
             .on_lost = [this] { logs_.reset(); },
             .on_clock_offset = [](absl::Duration) {}}) {
  link_.SetInfo(Describe());
}

void FakeHost::FailRank() {
  v1::RankExit& exit = *report_.mutable_ranks(0)->mutable_exit();
  exit.set_signal(SIGKILL);
  *exit.mutable_time() = ToProto(absl::Now());
  Report(v1::AttemptReport::RUNNING);
}

void FakeHost::Chatter() {
  if (report_.phase() != v1::AttemptReport::RUNNING) return;
  std::string line(100, 'x');
  line.back() = '\n';
  for (const v1::RankReport& rank : report_.ranks()) {
    Write(static_cast<int32_t>(rank.rank()), v1::LogChunk::STDOUT, line);
  }
  Ship(/*sync=*/false);
}

v1::PortReport FakeHost::FindPort(uint32_t wanted) {
  v1::PortReport report;
  report.set_port(FindFreePort(wanted).value_or(0));
  return report;
}

absl::Status FakeHost::StartKeeper(const std::string& attempt_id,
                                   const v1::Assignment& assignment) {
  assignment_ = assignment;
  report_.Clear();
  report_.set_attempt_id(attempt_id);
  written_.clear();
  Write(HostSource(assignment.host().machine_rank()), v1::LogChunk::NOTE, "the opening line\n");
  Ship(/*sync=*/false);
  loop_.Post([this] { Report(v1::AttemptReport::PREPARED); });
  return absl::OkStatus();
}

void FakeHost::TellKeeper(const v1::Order& order) {
  if (order.has_start()) loop_.Post([this] { Start(); });
  if (order.has_stop()) loop_.Post([this] { Stop(); });
}

void FakeHost::Discard(const std::string& /*attempt_id*/) { Ship(/*sync=*/true); }

void FakeHost::Start() {
  if (report_.phase() != v1::AttemptReport::PREPARED) return;
  for (uint32_t i = 0; i < assignment_.host().rank_count(); ++i) {
    report_.add_ranks()->set_rank(assignment_.host().first_rank() + i);
    report_.mutable_ranks()->rbegin()->set_pid(static_cast<int32_t>(100'000 + i));
  }
  listener_("started");
  Report(v1::AttemptReport::RUNNING);
}

void FakeHost::Stop() {
  if (report_.phase() == v1::AttemptReport::FINISHED) return;
  for (v1::RankReport& rank : *report_.mutable_ranks()) {
    if (rank.has_exit()) continue;
    rank.mutable_exit()->set_signal(SIGTERM);
    rank.mutable_exit()->set_stop_reason(v1::RankExit::STOP_SIGNAL);
    *rank.mutable_exit()->mutable_time() = ToProto(absl::Now());
  }
  listener_("stopped");
  report_.mutable_output_sizes()->mutable_by_source()->insert(written_.begin(), written_.end());
  for (const auto& [source, size] : written_) Write(source, v1::LogChunk::END, "");
  Report(v1::AttemptReport::FINISHED);
  attempts_.OnKeeperGone(report_.attempt_id(), std::nullopt);
  Ship(/*sync=*/false);
  last_batch_ = batches_;
}

void FakeHost::Report(v1::AttemptReport::Phase phase) {
  report_.set_phase(phase);
  attempts_.OnKeeperReport(report_.attempt_id(), report_);
}

void FakeHost::OpenLogs() {
  const LogStream stream = access_.Open(rpc::kShipLogs, access_.host_secret, loop_);
  logs_ = stream;
  stream.WhenSent([this] { listener_("connected"); });
  stream.OnClosed([this, stream](const absl::Status& status) {
    if (logs_ == stream && rpc::NeverConnected(status)) listener_("needs logs");
  });
  ReadAck(stream);
}

void FakeHost::ReadAck(const LogStream& stream) {
  stream.Read([this, stream](const v1::LogAck& ack) {
    if (ack.number() == last_batch_) attempts_.OnOutputDelivered(report_.attempt_id());
    ReadAck(stream);
  });
}

void FakeHost::Write(int32_t source, v1::LogChunk::Stream stream, absl::string_view data) {
  AppendRecord({.source = source,
                .stream = stream,
                .unix_nanos = absl::GetCurrentTimeNanos(),
                .sequence = written_[source],
                .data = data},
               unshipped_);
  written_[source] += data.size();
}

void FakeHost::Ship(bool sync) {
  v1::LogBatch batch;
  batch.set_job_id(assignment_.job_id());
  batch.set_attempt_id(report_.attempt_id());
  batch.set_records(std::exchange(unshipped_, ""));
  batch.set_sync(sync);
  batch.set_number(++batches_);
  if (logs_) logs_->Write(batch);
}

}  // namespace muster
