#include "common/job/script.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

#include "common/base/text.h"

namespace muster {

std::string Assign(absl::string_view name, absl::string_view value) {
  return AssignTypedWord(name, ShellQuote(value));
}

std::string AssignTypedWord(absl::string_view name, absl::string_view word) {
  return absl::StrCat(name, "=", word, "; ");
}

std::string AssignTypedWords(absl::string_view name, absl::string_view words) {
  // With `declare`, a $(...) that fails among the words does not fail the script.
  return absl::StrCat("declare -a ", name, "=(", words, "); ");
}

std::string OnOneLine(absl::string_view script) {
  return absl::StrReplaceAll(script, {{"\\\n", ""}, {"\n", "; "}});
}

}  // namespace muster
