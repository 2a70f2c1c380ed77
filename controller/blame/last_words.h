// Finds Python's tracebacks and crash dumps in the end of a rank's output.
#pragma once

#include <string>
#include <vector>

#include "controller/blame/frames.h"

namespace muster {

struct Traceback {
  Stack stack;
  // "ValueError: bad sample", and then all that came before the next traceback or dump.
  std::vector<std::string> lines;

  // "ValueError".
  std::string Type() const;
  // The lines that are surely the exception's own.
  std::string Message() const;
};

struct LastWords {
  // The last exception, and before it those that it arose from.
  std::vector<Traceback> chain;
  // How many lines follow that exception's first, apart from a crash dump.
  size_t lines_since = 0;
  // Where faulthandler saw Python when the process crashed.
  Stack crash;
  // All but the crash dump.
  std::vector<std::string> lines;
};

LastWords ReadLastWords(absl::string_view output);

// Fit for a screen: printable, and not too long or too many.
std::string ShowLastLines(const std::vector<std::string>& lines);

}  // namespace muster
