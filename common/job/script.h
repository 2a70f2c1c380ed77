// Puts together bash from script files, which muster_embed builds in, and the values they need:
//
//   Assign("__where", folder) + kActivateVenvSh
//
// A script's inputs start with two underscores, so that they cannot clash with a job's variables.
#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace muster {

// Sets the variable to exactly `value`. Bash expands nothing in it.
std::string Assign(absl::string_view name, absl::string_view value);

// These take words of the user's own command line as they were typed, for bash to expand on the
// host. The second sets an array.
std::string AssignTypedWord(absl::string_view name, absl::string_view word);
std::string AssignTypedWords(absl::string_view name, absl::string_view words);

// Joins a script's lines with "; ". Each must be a whole command, or end in a backslash.
std::string OnOneLine(absl::string_view script);

}  // namespace muster
