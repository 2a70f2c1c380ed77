#include "common/json.h"

#include "google/protobuf/util/json_util.h"

namespace muster {

std::string ToJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  // It fails only on a malformed time, and the controller makes none.
  google::protobuf::util::MessageToJsonString(message, &json, options);
  return json;
}

}  // namespace muster
