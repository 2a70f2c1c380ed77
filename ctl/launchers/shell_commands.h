// Lists the commands that a bash script may run.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

#include "ctl/launchers/tokenizer.h"

namespace muster {

struct ShellCommand {
  // From the program on, so never empty. Assignments and wrappers such as `nohup` are dropped.
  std::vector<Word> words;
  // What the script last assigned to each variable that is a whole word of the command.
  std::vector<std::string> values;
  bool in_loop = false;
  // The function that it is part of, or "".
  std::string function;

  // Returns the words without their quotes, and then the values.
  std::vector<std::string> Texts() const;
};

// It also looks inside $(...), `bash -c` and `eval`, and follows a variable that stands in place of
// a program. Comments and here-documents are passed over.
std::vector<ShellCommand> ListShellCommands(absl::string_view script);

}  // namespace muster
