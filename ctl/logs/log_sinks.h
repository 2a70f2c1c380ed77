// Where a job's output is shown: the screen, or a folder of files.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "ctl/logs/line_formatter.h"

namespace muster {

struct LogSource {
  int32_t id = 0;
  std::string host;
  // Empty unless it is a service's.
  std::string service;
};

class LogSink {
 public:
  virtual ~LogSink() = default;

  // Says whose output is to come. It is called again when the attempt's ranks change.
  virtual absl::Status SetSources(const std::vector<LogSource>& sources) = 0;
  // `lost` bytes of the source came just before the chunk.
  virtual void Add(const v1::LogChunk& chunk, uint64_t lost) = 0;
  virtual absl::Status Flush(bool caught_up) = 0;
  virtual absl::Status Finish() = 0;
};

// One rank prints as written. Several, and hosts' own output, are labelled.
class ScreenSink : public LogSink {
 public:
  // With `last_lines`, of the output up to the first time it has caught up only so many are shown.
  ScreenSink(LineOptions options, std::optional<uint64_t> last_lines, bool shows_services);

  absl::Status SetSources(const std::vector<LogSource>& sources) override;
  void Add(const v1::LogChunk& chunk, uint64_t lost) override;
  absl::Status Flush(bool caught_up) override;
  absl::Status Finish() override;

 private:
  LineOptions options_;
  std::optional<uint64_t> last_lines_;
  const bool shows_services_;
  std::map<int32_t, LineFormatter> formatters_;
  std::string out_;
};

// One file a source, named by job, start time, rank and host.
class FolderSink : public LogSink {
 public:
  FolderSink(const std::string& folder, const v1::JobStatus& job, uint32_t attempt,
             LineOptions options);

  // Makes the new ranks' files, empty.
  absl::Status SetSources(const std::vector<LogSource>& sources) override;
  void Add(const v1::LogChunk& chunk, uint64_t lost) override;
  absl::Status Flush(bool caught_up) override;
  absl::Status Finish() override;

 private:
  struct File {
    std::string path;
    LineFormatter formatter;
    bool started = false;
    bool is_empty = true;
  };

  static absl::Status Write(File& file, const std::string& text);

  const LineOptions options_;
  // The start of every file's path.
  const std::string stem_;
  std::map<int32_t, File> files_;
  std::map<int32_t, std::string> unwritten_;
};

}  // namespace muster
