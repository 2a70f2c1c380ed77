// Reads a script's #SBATCH lines as sbatch does.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace muster {

struct SbatchOption {
  // The long name without its dashes, however the option was spelt.
  std::string name;
  std::string value;
  // "train.sbatch:3".
  std::string place;

  template <typename... Words>
  absl::Status Error(const Words&... words) const {
    return absl::InvalidArgumentError(absl::StrCat(Describe(), ": ", words...));
  }
  // "train.sbatch:3: --nodes=2".
  std::string Describe() const;
};

struct SbatchLines {
  // In the script's order.
  std::vector<SbatchOption> options;
  // Where the first #SBATCH line after a command is, or "". sbatch does not read such lines.
  std::string first_late_line;
};

absl::StatusOr<SbatchLines> ReadSbatchLines(absl::string_view script, const std::string& path);

// Adds the options that `words` start with, and returns how many words those took.
size_t ReadSbatchFlags(std::span<const std::string> words, const std::string& place,
                       std::vector<SbatchOption>& options);

bool IsSbatchOption(const std::string& name);

// Returns whether the script has a line that is neither blank nor a comment.
bool HasCommands(absl::string_view script);

}  // namespace muster
