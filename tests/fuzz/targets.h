// What must hold for any input to each of the parsers. libFuzzer searches for an input that breaks
// it, and the unit tests replay the folder of the same name under corpus/.
#pragma once

#include <span>

#include "absl/strings/string_view.h"

namespace muster {

struct FuzzTarget {
  const char* name;
  // Aborts if something is wrong.
  void (*run)(absl::string_view input);
};

std::span<const FuzzTarget> FuzzTargets();

}  // namespace muster
