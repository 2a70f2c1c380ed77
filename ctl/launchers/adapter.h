// An adapter lets Muster take one launcher's place. To add one, write a file like torchrun.cc and
// list its adapter here.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "ctl/launchers/job_draft.h"
#include "ctl/launchers/launcher_flags.h"

namespace muster {

// How a line names a launcher.
struct Invocation {
  // The launcher's own program, or the Python that runs it as a module.
  Word program;
  // That module, or "".
  std::string module;
  // What follows.
  std::span<const Word> words;
  // What the job's `env` sets, and over that what the line sets before the program.
  std::map<std::string, Word> variables;
};

// What is to happen in the launcher's place. All of it is bash.
struct Replacement {
  // Whose variables the workers get.
  std::string launcher = "torch";
  // Runs once a host, with $MUSTER_PYTHON set to the launcher's own Python. Workers inherit what it
  // exports.
  std::string prepare;
  // Runs in each worker's shell first.
  std::string before_worker;
  // The words of each worker's command.
  std::vector<std::string> worker;
};

struct Adapter {
  const char* name;
  // Program names and module names, between spaces.
  const char* programs;
  const char* modules;
  // Where not empty, a program's first argument must be one of these.
  const char* subcommands = "";
  absl::StatusOr<Replacement> (*replace)(const Invocation&, JobDraft&);
};

Adapter AccelerateAdapter();
Adapter DeepSpeedAdapter();
Adapter PaddleAdapter();
Adapter SwiftAdapter();
Adapter TorchrunAdapter();

inline auto Adapters() {
  return std::array{AccelerateAdapter(), DeepSpeedAdapter(), PaddleAdapter(), SwiftAdapter(),
                    TorchrunAdapter()};
}

// Sets the worker to `python -u script [inserted] arguments`, heeding the flags --module and
// --no_python, and has each host check that the script is there.
absl::Status RunScript(const ParsedFlags& flags, const std::string& inserted,
                       Replacement& replacement);

// Where a path on the launch line is on this machine, if that can be told.
std::optional<std::string> LocalPath(const Word& path, const JobDraft& draft);

// Fills unset hosts and master from the endpoints that a platform gives Paddle jobs.
absl::Status FillFromPaddleEndpoints(JobDraft& draft);

}  // namespace muster
