#pragma once

#include "absl/status/status.h"

#include "proto/api.pb.h"

namespace muster {

// Prints what each host would run, with secrets hidden.
void PrintDryRun(const v1::PreviewReply& preview);

}  // namespace muster
