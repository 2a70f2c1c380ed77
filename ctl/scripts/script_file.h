// A script as someone saved it: whether a file is one, its text, and the program that runs it.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace muster {

struct ScriptFile {
  std::string path;
  // With plain line ends, and no byte order mark.
  std::string text;
  // The file's bytes are `text`, so a shell can run the file itself.
  bool is_clean = true;
  // The program on its #! line, and that program's flags.
  std::vector<std::string> interpreter;
};

// Returns whether the path is one such as /dev/stdin, which has no folder and can be read only
// once.
bool IsPipePath(const std::string& path);

bool HasScriptEnding(const std::string& path);

// Goes by the path's ending, a #! line that names a shell, or #SBATCH lines.
bool LooksLikeScript(const std::string& path, absl::string_view bytes);

absl::StatusOr<ScriptFile> ParseScriptFile(const std::string& path, absl::string_view bytes);

// Returns whether its interpreter takes sh's syntax, and a command after -c.
bool RunsInPosixShell(const ScriptFile& script);

}  // namespace muster
