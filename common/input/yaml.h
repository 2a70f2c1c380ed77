// YAML as a plain tree in which every scalar is the text that was typed, and knows where.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace muster {

inline constexpr size_t kMaxYamlDepth = 32;
inline constexpr size_t kMaxYamlValues = 100'000;

struct YamlNode;
// Aliases share their anchor's node.
using YamlRef = std::shared_ptr<const YamlNode>;

struct YamlNode {
  // kEmpty is no value at all. `~` and `null` are text.
  enum class Kind { kEmpty, kText, kList, kMap };
  struct Entry {
    YamlRef key;
    YamlRef value;
  };

  Kind kind = Kind::kEmpty;
  // "job.yaml:12".
  std::string place;
  std::string text;
  // It is an unquoted `null`, which is how programs write that there is no value.
  bool is_null = false;
  std::vector<YamlRef> items;
  // In the file's order. Keys are text, and none is repeated.
  std::vector<Entry> entries;

  template <typename... Words>
  absl::Status Error(const Words&... words) const {
    return absl::InvalidArgumentError(absl::StrCat(place, ": ", words...));
  }
};

// Parses one document of clean UTF-8, within the limits above.
absl::StatusOr<YamlRef> ParseYaml(const std::string& text, absl::string_view origin);

// These read a document whose top level is a map. An empty one is an empty map.
absl::StatusOr<YamlRef> ParseYamlMap(const std::string& text, absl::string_view origin);
absl::StatusOr<YamlRef> ReadYamlMap(const std::string& path);

// A scalar that reads back as exactly `text`.
std::string YamlQuote(const std::string& text);

}  // namespace muster
