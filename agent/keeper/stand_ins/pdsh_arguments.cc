#include "agent/keeper/stand_ins/pdsh_arguments.h"

#include <climits>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

#include "agent/keeper/stand_ins/flag_scanner.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {
namespace {

// Splits at the commas that are outside brackets.
Words SplitTargets(const std::string& list) {
  Words items = {""};
  bool in_brackets = false;
  for (const char c : list) {
    if (c == '[' || c == ']') in_brackets = c == '[';
    if (c == ',' && !in_brackets) {
      items.emplace_back();
    } else {
      items.back() += c;
    }
  }
  return items;
}

absl::Status AddTargets(const std::string& list, bool excluded, PdshArguments& pdsh) {
  for (const std::string& typed : SplitTargets(list)) {
    absl::string_view item = typed;
    const bool negated = item != "-" && absl::ConsumePrefix(&item, "-");
    if (absl::StartsWith(item, "/")) {
      return Invalid("Muster's stand-in does not support a regular expression such as ",
                     Quoted(item), "; for a file of hosts, write ^FILE");
    }
    absl::ConsumePrefix(&item, "ssh:");
    if (const size_t at = item.find('@'); at != absl::string_view::npos && item[0] != '^') {
      pdsh.users.emplace_back(item.substr(0, at));
      item.remove_prefix(at + 1);
    }
    (excluded || negated ? pdsh.excluded : pdsh.targets).emplace_back(item);
  }
  return absl::OkStatus();
}

absl::Status Apply(const GivenFlag& flag, PdshArguments& pdsh) {
  const char letter = flag.name[1];
  if (letter == 'w' || letter == 'x') return AddTargets(flag.value, letter == 'x', pdsh);
  if (letter == 'S') pdsh.returns_status = true;
  if (letter == 'N') pdsh.labels_lines = false;
  if (letter == 'l') pdsh.users.push_back(flag.value);
  if (letter == 'R' && flag.value != "ssh") {
    return Invalid("Muster's stand-in does not support ", Quoted("-R " + flag.value),
                   "; use -R ssh");
  }
  if (letter == 'f' || letter == 'u') {
    const absl::StatusOr<uint64_t> number = ParseNumber(flag.value, 0, INT_MAX);
    RETURN_IF_ERROR(Annotate(number.status(), flag.name));
    if (*number > 0 && letter == 'f') pdsh.fanout = *number;
    if (*number > 0 && letter == 'u') pdsh.command_timeout = absl::Seconds(*number);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<PdshArguments> ParsePdshArguments(const Words& words) {
  PdshArguments pdsh;
  size_t next = 0;
  ASSIGN_OR_RETURN(const auto flags, ScanFlags(FlagsOfLetters("abNSf:l:R:t:u:w:x:"), words, next));
  for (const GivenFlag& flag : flags) RETURN_IF_ERROR(Apply(flag, pdsh));
  pdsh.command = absl::StrJoin(words.begin() + next, words.end(), " ");
  if (pdsh.command.empty()) return Invalid("give a command, as in: pdsh -w HOSTS COMMAND");
  return pdsh;
}

std::string ExpandPdshCommand(const std::string& command, const std::string& host,
                              const std::string& user, size_t number) {
  return absl::StrReplaceAll(
      command, {{"%%", "%"}, {"%h", host}, {"%u", user}, {"%n", absl::StrCat(number)}});
}

}  // namespace muster
