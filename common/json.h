#pragma once

#include <string>

#include "google/protobuf/message.h"

namespace muster {

// As users get it: with the protos' own names, and with zero values.
std::string ToJson(const google::protobuf::Message& message);

}  // namespace muster
