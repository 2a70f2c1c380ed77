// Reads enough of a bash command to find its program and flags. Nothing is expanded.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

#include "ctl/launchers/tokenizer.h"

namespace muster {

struct LaunchLine {
  // The first command: NAME=VALUE words, then the program and its arguments. `env`, `exec` and
  // `nohup` before the program are dropped, unless they have flags.
  std::vector<Word> assignments;
  std::vector<Word> words;
  // All that follows those words, as typed.
  std::string rest;

  // Each command after the first, without its assignments. Pipelines' later stages are not listed.
  std::vector<std::vector<Word>> later_commands;
  // The first command's output goes into a file or a pipe.
  bool redirects = false;
  bool ends_in_ampersand = false;
  // Where more arguments for the last command would go.
  size_t arguments_end = 0;
};

LaunchLine ParseLaunchLine(absl::string_view text);

// Returns whether the line has one command, or ends in a Python that the others only prepare for.
bool OnlyLastCommandCanTrain(const LaunchLine& line);

// Returns whether the script seems to set that variable anywhere.
bool Assigns(absl::string_view script, absl::string_view name);

// Refuses a line that was meant to go on, but has white space or a comment after its backslash.
absl::Status CheckContinuedLines(absl::string_view text);

// YAML turns a line end into a space unless the value starts with `|`, which leaves the backslash
// of a continued line escaping that space. This removes such backslashes.
std::string MendFoldedLines(absl::string_view text);

}  // namespace muster
