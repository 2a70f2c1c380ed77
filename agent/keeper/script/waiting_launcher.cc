#include "agent/keeper/script/waiting_launcher.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "agent/keeper/process/process_tree.h"

namespace muster {
namespace {

// A stuck reader never holds a rank up for longer. The rank's own log loses nothing.
constexpr absl::Duration kPatience = absl::Milliseconds(500);

}  // namespace

WaitingLauncher::WaitingLauncher(EventLoop& loop, JobSocket& socket, Output& output, Client client,
                                 const v1::StartRanks& start)
    : socket_(socket), output_(output), client_(client), patience_(loop, [this] {
        dropping_ = socket_.IsBehind(client_);
        output_.ResumeCopies();
      }) {
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    const std::string pipe = PipeOf(client.pid, stream);
    if (!output.IsLog(pipe)) {
      copied_[stream] = pipe;
    } else if (std::ranges::count(start.copied_streams(), stream) > 0) {
      // The copy goes to another host, so no echo of it will come here.
      copied_[stream].clear();
    }
  }
  ended_.mutable_ended();
}

size_t WaitingLauncher::AddCopy(int stream, bool whole_lines) {
  copies_.push_back({.stream = stream});
  if (whole_lines) copies_.back().lines.emplace();
  return copies_.size() - 1;
}

bool WaitingLauncher::Copy(size_t copy, absl::string_view data) {
  // A process of the launch before may still write, and this launcher has taken that one's place.
  if (copy >= copies_.size()) return true;
  auto& [stream, lines] = copies_[copy];
  std::string whole;
  if (lines) data = whole = lines->Add(data);
  if (data.empty()) return true;
  if (dropping_) {
    dropped_bytes_[stream] += data.size();
    return true;
  }
  Send(stream, data);
  if (!socket_.IsBehind(client_)) return true;
  if (!patience_.pending()) patience_.After(kPatience);
  return false;
}

void WaitingLauncher::OnDrained() {
  dropping_ = false;
  for (const auto& [stream, bytes] : std::exchange(dropped_bytes_, {})) {
    Send(stream, absl::StrCat("\n[muster: ", bytes,
                              " bytes of output were not copied here; 'ctl logs' has them]\n"));
  }
  if (!patience_.pending()) return;
  patience_.Cancel();
  output_.ResumeCopies();
}

void WaitingLauncher::SetRanks(const std::vector<pid_t>& pids) {
  for (const pid_t pid : pids) {
    live_[pid] = ended_.ended().exits_size();
    ended_.mutable_ended()->add_exits();
  }
}

void WaitingLauncher::ReplaceRank(pid_t rank, pid_t standby) {
  if (const auto replaced = live_.extract(rank)) live_[standby] = replaced.mapped();
}

bool WaitingLauncher::OnChildEnded(pid_t pid, const v1::RankExit& exit) {
  const auto rank = live_.extract(pid);
  if (!rank) return false;
  v1::RankExit& told = *ended_.mutable_ended()->mutable_exits(rank.mapped());
  told.set_code(exit.code());
  told.set_signal(exit.signal());
  return live_.empty();
}

void WaitingLauncher::ReportEnd() {
  OnDrained();
  for (auto& [stream, lines] : copies_) {
    if (const std::string rest = lines ? lines->Finish() : ""; !rest.empty()) Send(stream, rest);
  }
  socket_.Reply(client_, ended_);
}

void WaitingLauncher::Signal(int signal) const {
  for (const auto& [pid, local_rank] : live_) SignalDescendant(pid, signal);
}

void WaitingLauncher::Send(int stream, absl::string_view data) {
  if (const std::string& pipe = copied_.at(stream); !pipe.empty()) output_.ExpectEcho(pipe, data);
  v1::JobReply reply;
  reply.mutable_output()->set_stream(stream);
  reply.mutable_output()->set_data(data.data(), data.size());
  socket_.Reply(client_, reply);
}

}  // namespace muster
