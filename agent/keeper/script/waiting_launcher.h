// A launcher whose ranks the keeper has started. It gets their output, if the script has redirected
// its own, and then their exit statuses.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/keeper/hook/job_socket.h"
#include "agent/keeper/output/output.h"
#include "common/stream/line_buffer.h"

namespace muster {

class WaitingLauncher {
 public:
  WaitingLauncher(EventLoop& loop, JobSocket& socket, Output& output, Client client,
                  const v1::StartRanks& start);

  // Returns whether the ranks' output on descriptor 1 or 2 is to be copied to the launcher.
  bool Copies(int stream) const { return copied_.contains(stream); }
  // Returns a number for one rank's stream. With `whole_lines`, no other's output cuts into its
  // lines.
  size_t AddCopy(int stream, bool whole_lines);
  // Returns false if the ranks should wait for the launcher to catch up.
  bool Copy(size_t copy, absl::string_view data);
  void OnDrained();

  void SetRanks(const std::vector<pid_t>& pids);
  void ReplaceRank(pid_t rank, pid_t standby);
  // Returns whether that was the last of its ranks. Call ReportEnd then, once their output is read.
  bool OnChildEnded(pid_t pid, const v1::RankExit& exit);
  void ReportEnd();
  void Signal(int signal) const;
  bool has_live_ranks() const { return !live_.empty(); }

 private:
  struct CopiedStream {
    int stream = 0;
    std::optional<LineBuffer> lines;
  };

  void Send(int stream, absl::string_view data);

  JobSocket& socket_;
  Output& output_;
  const Client client_;
  // By descriptor: the name of the pipe that the launcher writes to, or "" if it is none.
  std::map<int, std::string> copied_;
  std::vector<CopiedStream> copies_;
  // The values are local ranks.
  std::map<pid_t, int> live_;
  v1::JobReply ended_;
  // This is pending while the ranks wait for the launcher. Once it has passed, output is dropped.
  Event patience_;
  bool dropping_ = false;
  // By descriptor.
  std::map<int, uint64_t> dropped_bytes_;
};

}  // namespace muster
