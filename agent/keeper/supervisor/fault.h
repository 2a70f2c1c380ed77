#pragma once

#include "common/base/text.h"
#include "proto/report.pb.h"

namespace muster {

// Returns a fault whose message is safe to print on a terminal.
inline v1::Fault MakeFault(v1::Fault::Kind kind, absl::string_view message) {
  v1::Fault fault;
  fault.set_kind(kind);
  fault.set_message(Printable(message));
  return fault;
}

}  // namespace muster
