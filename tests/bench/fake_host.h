// A host for the load generator. Its link and its decisions are the agent's own, over two real
// connections. Only the keeper and the workers are made up.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "agent/attempts/attempts.h"
#include "agent/link/controller_link.h"
#include "common/job/log_record.h"

namespace muster {

// It runs one attempt at a time.
class FakeHost : public Machine {
 public:
  // Gets "needs logs", "connected", "started" or "stopped".
  using Listener = std::function<void(const std::string& event)>;

  FakeHost(EventLoop& loop, ControllerAccess access, int number, Listener listener);

  // After "needs logs". Leads to "connected".
  void OpenLogs();
  void FailRank();
  // A line from each rank.
  void Chatter();

  v1::PortReport FindPort(uint32_t wanted) override;
  absl::Status StartKeeper(const std::string& attempt_id,
                           const v1::Assignment& assignment) override;
  void TellKeeper(const v1::Order& order) override;
  void Sweep(const std::string& /*attempt_id*/) override {}
  void Discard(const std::string& attempt_id) override;
  void TellController(const v1::AgentMessage& message) override { link_.Send(message); }

 private:
  using LogStream = rpc::Stream<v1::LogAck, v1::LogBatch>;

  void Start();
  void Stop();
  void Report(v1::AttemptReport::Phase phase);
  void ReadAck(const LogStream& stream);
  void Write(int32_t source, v1::LogChunk::Stream stream, absl::string_view data);
  void Ship(bool sync);

  EventLoop& loop_;
  const ControllerAccess access_;
  const Listener listener_;
  Attempts attempts_{*this};
  ControllerLink link_;
  std::optional<LogStream> logs_;

  v1::Assignment assignment_;
  v1::AttemptReport report_;
  std::map<int32_t, uint64_t> written_;
  std::string unshipped_;
  uint64_t batches_ = 0;
  uint64_t last_batch_ = 0;
};

}  // namespace muster
