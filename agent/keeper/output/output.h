// Reads the pipes that a host's processes write to, into the spool.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>

#include "absl/status/statusor.h"

#include "agent/keeper/output/spool_writer.h"
#include "agent/keeper/output/tail.h"
#include "common/base/times.h"
#include "common/os/event_loop.h"
#include "common/os/fd.h"
#include "proto/report.pb.h"

namespace muster {

class Output {
 public:
  Output(EventLoop& loop, const SteadyClock& clock, SpoolWriter& spool);

  // Returns the end of a new pipe for a child to write to.
  absl::StatusOr<Fd> AddPipe(int32_t source, v1::LogChunk::Stream stream);

  // Adds a line in Muster's own words.
  void Note(int32_t source, absl::string_view line);

  // Reads what is waiting in the source's pipes, and returns its output since ClearTail.
  const Tail& TailOf(int32_t source);
  void ClearTail(int32_t source) { sources_[source].tail = Tail(); }

  // When any process last wrote, by `clock`.
  absl::Time last_write() const { return last_write_; }

  // Notes that a process which writes to that pipe, named as in /proc, is being ended with output
  // still in it. The source's log will say so at its end.
  void NoteCut(const std::string& pipe);

  // Reads what is left, and marks the end of each source that wrote anything.
  v1::OutputSizes Finish();

  // Call this whenever the spool has written something.
  void OnSpoolProgress();

 private:
  struct Reader {
    Reader(Output& output, Fd read_end, v1::LogChunk::Stream kind, int32_t source);

    Fd pipe;
    v1::LogChunk::Stream stream;
    bool mid_line = false;
    Event readable;
  };
  struct Source {
    std::list<Reader> readers;
    uint64_t sequence = 0;
    Tail tail;
    bool cut = false;
  };

  size_t ReadOnce(int32_t source, Reader& reader);
  void Drain(int32_t source);
  void Record(LogRecord record);
  void PauseIfFull();
  void Resume();

  EventLoop& loop_;
  const SteadyClock& clock_;
  SpoolWriter& spool_;
  absl::Time last_write_ = absl::InfinitePast();
  std::map<int32_t, Source> sources_;
  std::string buffer_;
  // This timer is pending while reading is paused for a full spool.
  Event patience_;
  bool disk_stalled_ = false;
};

}  // namespace muster
