// Messages as JSON, with the protos' own names.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "google/protobuf/message.h"

namespace muster {

// As users get it: indented, and with zero values.
std::string ToJson(const google::protobuf::Message& message);
// With neither.
std::string ToShortJson(const google::protobuf::Message& message);

// Fields that the message lacks are passed over.
absl::Status FromJson(const std::string& json, google::protobuf::Message& message);

}  // namespace muster
