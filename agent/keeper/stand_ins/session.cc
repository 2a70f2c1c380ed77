#include "agent/keeper/stand_ins/session.h"

#include <utility>

#include "common/base/status.h"

namespace muster {
namespace {

constexpr absl::Duration kPingPeriod = absl::Seconds(1);
constexpr int kSilentTicksOfAbsentPeer = 3;

}  // namespace

Session::Session(EventLoop& loop, KeeperConnection keeper, uint32_t host, Handlers handlers)
    : keeper_(std::move(keeper)),
      host_(host),
      handlers_(std::move(handlers)),
      readable_(loop,
                [this] {
                  if (const absl::Status status = Receive(); !status.ok()) Fail(status);
                  Flush();
                  if (is_open()) handlers_.on_progress();
                }),
      tick_(loop, [this] { Tick(); }) {
  readable_.WhenReadable(keeper_->fd());
  tick_.After(kPingPeriod);
}

void Session::Send(const google::protobuf::MessageLite& message) {
  if (!is_open()) return;
  stream_.Send(message.SerializeAsString());
  Flush();
}

void Session::Close() {
  Flush();
  readable_.Cancel();
  tick_.Cancel();
  keeper_.reset();
}

absl::Status Session::Receive() {
  if (keeper_) RETURN_IF_ERROR(keeper_->Read());
  while (keeper_) {
    ASSIGN_OR_RETURN(const std::optional<v1::JobReply> reply, keeper_->Next());
    if (!reply) break;
    RETURN_IF_ERROR(Handle(*reply));
  }
  return absl::OkStatus();
}

absl::Status Session::Handle(const v1::JobReply& reply) {
  if (reply.has_session_closed()) {
    return absl::UnavailableError("the command was cut off, or the job is being stopped");
  }
  if (reply.has_carries_ranks()) carries_ranks_ = true;
  if (!reply.has_packet()) return absl::OkStatus();
  silent_ticks_ = 0;
  RETURN_IF_ERROR(stream_.Receive(reply.packet()));
  while (is_open()) {
    const std::optional<std::string> message = stream_.TakeMessage();
    if (!message) break;
    handlers_.on_message(*message);
  }
  return absl::OkStatus();
}

void Session::Tick() {
  if (++silent_ticks_ > kSilentTicksOfAbsentPeer && !patient_) {
    Fail(absl::UnavailableError("the host does not answer"));
    return;
  }
  stream_.Ping();
  Flush();
  tick_.After(kPingPeriod);
}

void Session::Flush() {
  if (!keeper_) return;
  for (std::string& packet : stream_.TakePackets()) {
    v1::JobRequest request;
    request.mutable_packet()->set_host(host_);
    request.mutable_packet()->set_data(std::move(packet));
    // The next read shows that the keeper has gone, and any reason that it gave.
    keeper_->Send(request).IgnoreError();
  }
}

void Session::Fail(const absl::Status& why) {
  if (!is_open()) return;
  Close();
  handlers_.on_closed(why);
}

}  // namespace muster
