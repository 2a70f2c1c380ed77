#include "agent/keeper/stand_ins/flag_scanner.h"

#include <algorithm>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {
namespace {

absl::Status Unknown(const std::string& flag) {
  return Invalid("Muster's stand-in does not support the flag ", Quoted(flag));
}

absl::StatusOr<KnownFlag> FindLong(std::span<const KnownFlag> known, const std::string& typed) {
  const std::string name = absl::StrReplaceAll(typed.substr(2), {{"_", "-"}});
  std::vector<KnownFlag> longer;
  for (const KnownFlag& flag : known) {
    if (name.empty() || !absl::StartsWith(flag.name, name)) continue;
    if (flag.name == name) return flag;
    longer.push_back(flag);
  }
  if (longer.size() != 1) return Unknown(typed);
  return longer[0];
}

// `attached` is the value that the flag's own word has.
absl::StatusOr<GivenFlag> TakeValue(const KnownFlag& flag,
                                    const std::optional<std::string>& attached, const Words& words,
                                    size_t& next) {
  GivenFlag given{
      .name = flag.name.empty() ? std::string{'-', flag.letter} : absl::StrCat("--", flag.name),
      .value = attached.value_or("")};
  if (attached && flag.value == KnownFlag::kNone) return Invalid(given.name, " takes no value");
  if (!attached && flag.value == KnownFlag::kRequired) {
    if (next == words.size()) return Invalid(given.name, " needs a value");
    given.value = words[next++];
  }
  return given;
}

absl::Status ScanLetters(std::span<const KnownFlag> known, const std::string& word,
                         const Words& words, size_t& next, std::vector<GivenFlag>& flags) {
  for (size_t i = 1; i < word.size(); ++i) {
    const auto flag = std::ranges::find(known, word[i], &KnownFlag::letter);
    if (word[i] == 0 || flag == known.end()) return Unknown({'-', word[i]});
    std::optional<std::string> attached;
    if (flag->value != KnownFlag::kNone && i + 1 < word.size()) attached = word.substr(i + 1);
    ASSIGN_OR_RETURN(flags.emplace_back(), TakeValue(*flag, attached, words, next));
    if (attached) break;
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<KnownFlag> FlagsOfLetters(absl::string_view letters) {
  std::vector<KnownFlag> flags;
  for (const char letter : letters) {
    if (letter == ':') {
      flags.back().value = KnownFlag::kRequired;
    } else {
      flags.push_back({.letter = letter});
    }
  }
  return flags;
}

absl::StatusOr<std::vector<GivenFlag>> ScanFlags(std::span<const KnownFlag> known,
                                                 const Words& words, size_t& next) {
  std::vector<GivenFlag> flags;
  while (next < words.size() && words[next].size() > 1 && words[next][0] == '-') {
    const std::string& word = words[next++];
    if (word == "--") break;
    if (word[1] != '-') {
      RETURN_IF_ERROR(ScanLetters(known, word, words, next, flags));
      continue;
    }
    const size_t equals = word.find('=');
    ASSIGN_OR_RETURN(const KnownFlag flag, FindLong(known, word.substr(0, equals)));
    std::optional<std::string> attached;
    if (equals != std::string::npos) attached = word.substr(equals + 1);
    ASSIGN_OR_RETURN(flags.emplace_back(), TakeValue(flag, attached, words, next));
  }
  return flags;
}

}  // namespace muster
