// Reads the pipes that a host's processes write to, into the spool.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <string>

#include "absl/status/statusor.h"

#include "agent/keeper/spool_writer.h"
#include "common/event_loop.h"
#include "common/fd.h"
#include "proto/report.pb.h"

namespace muster {

class Output {
 public:
  Output(EventLoop& loop, SpoolWriter& spool);

  // Returns the end of a new pipe for a child to write to.
  absl::StatusOr<Fd> AddPipe(int32_t source, v1::LogChunk::Stream stream);

  // Adds a line in Muster's own words.
  void Note(int32_t source, absl::string_view line);

  // The last few KiB that the source has written up to now, since this was last asked.
  std::string TakeTail(int32_t source);

  // Reads what is left, and marks the end of each source that wrote anything.
  v1::OutputSizes Finish();

  // To be called whenever the spool has written something.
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
    std::string tail;
  };

  size_t ReadOnce(int32_t source, Reader& reader);
  void Drain(int32_t source);
  void Record(LogRecord record);
  void PauseIfFull();
  void Resume();

  EventLoop& loop_;
  SpoolWriter& spool_;
  std::map<int32_t, Source> sources_;
  std::string buffer_;
  // Pending while reading is paused.
  Event patience_;
  bool disk_stalled_ = false;
};

}  // namespace muster
