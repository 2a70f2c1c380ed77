// Holds back the unfinished line of one task's stream, so that several tasks' lines do not mix.
#pragma once

#include <cstddef>
#include <string>
#include <utility>

#include "absl/strings/string_view.h"

namespace muster {

class LineBuffer {
 public:
  // Each line is to start with `label`.
  explicit LineBuffer(std::string label = "") : label_(std::move(label)) {}

  // Returns what can now be written. A progress bar's \r also releases what came before it.
  std::string Add(absl::string_view data);
  // Returns the rest. With a label, the last line is ended.
  std::string Finish();

 private:
  std::string Release(size_t size);

  std::string label_;
  std::string held_;
  bool at_line_start_ = true;
};

}  // namespace muster
