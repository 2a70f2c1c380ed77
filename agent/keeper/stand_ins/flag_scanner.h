// Reads flags as getopt_long does for the programs that the stand-ins replace.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "agent/keeper/stand_ins/job_view.h"

namespace muster {

struct KnownFlag {
  enum Value {
    kNone,
    kRequired,
    // The value must be in the flag's own word, as in -K1 or --exclusive=user.
    kOptional,
  };
  // Empty or 0 if the flag has no such form.
  absl::string_view name;
  char letter = 0;
  Value value = kNone;
};

struct GivenFlag {
  // The long form if there is one, else the letter, with its dashes: "--nodes" or "-p".
  std::string name;
  std::string value;
};

// Returns the flags that getopt's string describes, such as "nl:" for -n and -l VALUE.
std::vector<KnownFlag> FlagsOfLetters(absl::string_view letters);

// Reads from `words[next]` up to the first word that is no flag, or past a `--`, and leaves `next`
// there. A long flag may be shortened to a unique start, and may have _ for -.
absl::StatusOr<std::vector<GivenFlag>> ScanFlags(std::span<const KnownFlag> known,
                                                 const Words& words, size_t& next);

}  // namespace muster
