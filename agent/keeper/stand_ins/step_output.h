// Where the output of an srun step's tasks goes: to srun's own streams, or to files.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "agent/keeper/stand_ins/own_streams.h"
#include "agent/keeper/stand_ins/srun_arguments.h"
#include "common/os/fd.h"
#include "common/stream/line_buffer.h"

namespace muster {

class StepOutput {
 public:
  // Relative names of files start at `folder`.
  StepOutput(const SrunArguments& srun, OwnStreams streams, std::string folder)
      : srun_(srun), streams_(std::move(streams)), folder_(std::move(folder)) {}

  // Has the command send back each stream that is not to go straight to the log.
  void AskBack(v1::SessionCommand& command) const;
  // Whether the script will see which task wrote what, by a label or by a file's name.
  bool TellsTasksApart() const;

  // Adds the next of `count` tasks, and opens the files that its variables lead to.
  absl::Status AddTask(const Environment& variables, uint32_t count);
  // Returns false if the stream cannot be written.
  bool Write(uint32_t task, const v1::TaskOutput& output);
  // Writes the task's unfinished lines.
  void Finish(uint32_t task);
  // Whether a write to one of the files has failed.
  bool has_lost_output() const { return has_lost_output_; }

 private:
  struct Sink {
    LineBuffer lines;
    // One of `files_`, or empty for srun's own stream.
    std::string path;
    bool logged = false;
  };

  const std::string& PatternOf(uint32_t stream) const;
  bool Put(const Sink& sink, uint32_t stream, const std::string& text);

  const SrunArguments& srun_;
  OwnStreams streams_;
  std::string folder_;
  std::map<std::string, Fd> files_;
  // For each task, its standard output and error.
  std::vector<std::array<Sink, 2>> sinks_;
  bool has_lost_output_ = false;
};

}  // namespace muster
