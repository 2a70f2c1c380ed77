#include "common/base/unicode_controls.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/str_format.h"

namespace muster {
namespace {

bool IsUnicodeControl(uint32_t code) {
  return (code >= 0x80 && code <= 0x9F) || code == 0x061C || code == 0x200E || code == 0x200F ||
         (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

// Returns the code of the character that is exactly these two or three bytes of UTF-8, or 0.
uint32_t Decode(absl::string_view bytes, size_t length) {
  if (bytes.size() != length) return 0;
  uint32_t code = static_cast<unsigned char>(bytes[0]) & (0x7FU >> length);
  for (const unsigned char byte : bytes.substr(1)) {
    if ((byte & 0xC0U) != 0x80) return 0;
    code = code << 6U | (byte & 0x3FU);
  }
  return code;
}

}  // namespace

std::string EscapeUnicodeControls(absl::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  while (!text.empty()) {
    // Each of them starts with one of these three bytes.
    const size_t start = std::min(text.find_first_of("\xC2\xD8\xE2"), text.size());
    escaped.append(text.data(), start);
    text.remove_prefix(start);
    if (text.empty()) break;
    const size_t length = text.front() == '\xE2' ? 3 : 2;
    if (const uint32_t code = Decode(text.substr(0, length), length); IsUnicodeControl(code)) {
      absl::StrAppendFormat(&escaped, "\\u%04x", code);
      text.remove_prefix(length);
    } else {
      escaped += text.front();
      text.remove_prefix(1);
    }
  }
  return escaped;
}

}  // namespace muster
