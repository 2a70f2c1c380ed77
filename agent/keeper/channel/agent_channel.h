// The keeper's end of its socket. Agents come and go; each new one is told the latest at once.
#pragma once

#include <functional>
#include <memory>

#include "agent/keeper/channel/message_socket.h"
#include "common/os/event_loop.h"
#include "common/os/fd.h"
#include "proto/agent.pb.h"
#include "proto/report.pb.h"

namespace muster {

class AgentChannel {
 public:
  // `report` is read whenever one is due. `on_told` runs whenever an agent has been sent the
  // latest.
  AgentChannel(EventLoop& loop, Fd listener, const v1::AttemptReport& report,
               std::function<void(const v1::Order&)> on_order, std::function<void()> on_told);

  // News for an agent that is not reading is merged, so it takes no memory.
  void AnnounceReport();
  void AnnounceOutput();
  // Asks this agent for it, and any later one. Null ends that.
  void AskForUpload(const v1::Upload* upload);

  // Dropped if no agent is there; whoever asked will ask again.
  void Answer(const v1::Inspection& inspection);
  // Dropped unless an agent keeps up.
  void Tell(const v1::Usage& usage);

 private:
  void Accept();
  void SendNews();

  EventLoop& loop_;
  const Fd listener_;
  const v1::AttemptReport& report_;
  const std::function<void(const v1::Order&)> on_order_;
  const std::function<void()> on_told_;
  Event connecting_;
  std::unique_ptr<MessageSocket> agent_;
  bool report_due_ = false;
  bool output_due_ = false;
  const v1::Upload* wanted_upload_ = nullptr;
};

}  // namespace muster
