#include "common/input/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/files.h"

namespace muster {
namespace {

// Returns iconv's name for the text's encoding, or null for UTF-8. With no byte order mark, it goes
// by the zero bytes in the first character, which it takes to be ASCII.
const char* WideEncoding(absl::string_view bytes) {
  if (bytes.size() < 4) return nullptr;
  const bool little = absl::StartsWith(bytes, "\xFF\xFE") || (bytes[0] != 0 && bytes[1] == 0);
  if (little) return bytes[2] == 0 && bytes[3] == 0 ? "UTF-32LE" : "UTF-16LE";
  if (bytes[0] == 0 && bytes[1] == 0) return "UTF-32BE";
  return bytes[0] == 0 || absl::StartsWith(bytes, "\xFE\xFF") ? "UTF-16BE" : nullptr;
}

absl::StatusOr<std::string> ToUtf8(std::string bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    return Invalid("this system cannot read ", encoding, "; save the file as UTF-8");
  }
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) {
    return Invalid("this is not text, or is damaged ", encoding, "; save it as UTF-8");
  }
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

absl::StatusOr<std::string> DecodeText(absl::string_view bytes, absl::string_view origin) {
  absl::StatusOr<std::string> utf8 = std::string(bytes);
  if (const char* encoding = WideEncoding(bytes)) utf8 = ToUtf8(*std::move(utf8), encoding);
  RETURN_IF_ERROR(Annotate(utf8.status(), origin));
  std::string text = absl::StrReplaceAll(absl::StripPrefix(*utf8, "\xEF\xBB\xBF"),
                                         {{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}});
  const size_t bad = std::min(ValidUtf8Length(text), text.find('\0'));
  if (bad < text.size()) {
    return Invalid(origin, ":", 1 + std::count(text.data(), text.data() + bad, '\n'),
                   absl::StrFormat(": byte 0x%02X", static_cast<unsigned char>(text[bad])),
                   " is not UTF-8 text; save the file as UTF-8");
  }
  return text;
}

absl::StatusOr<std::string> ReadSavedText(const std::string& path) {
  absl::StatusOr<std::string> bytes = ReadFile(path, kMaxTextFileBytes);
  if (absl::IsResourceExhausted(bytes.status())) {
    return Invalid(path, ": the file is larger than the limit of 1 MiB");
  }
  return bytes;
}

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string bytes, ReadSavedText(path));
  return DecodeText(bytes, path);
}

}  // namespace muster
