#include "agent/keeper/stand_ins/ssh_arguments.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

#include "agent/keeper/stand_ins/flag_scanner.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/os/environment.h"

namespace muster {
namespace {

constexpr char kAllLetters[] =
    "246AaCfGgKkMNnqsTtVvXxYyB:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:";
// These forward, jump, or run no command. The rest are about a connection that is never made.
constexpr char kRefusedLetters[] = "DGJLNOQRsWw";

// The options of -o that are about connecting and logging in. A name may end in `*`.
constexpr std::array kHarmlessOptions = {
    "addkeystoagent",
    "addressfamily",
    "batchmode",
    "bind*",
    "canonical*",
    "certificatefile",
    "challengeresponseauthentication",
    "checkhostip",
    "ciphers",
    "clearallforwardings",
    "compression*",
    "connect*",
    "control*",
    "escapechar",
    "exitonforwardfailure",
    "forwardagent",
    "forwardx11*",
    "globalknownhostsfile",
    "gssapi*",
    "hashknownhosts",
    "hostbased*",
    "hostkey*",
    "identit*",
    "ipqos",
    "kbdinteractive*",
    "kexalgorithms",
    "loglevel",
    "macs",
    "nohostauthenticationforlocalhost",
    "numberofpasswordprompts",
    "passwordauthentication",
    "port",
    "preferredauthentications",
    "protocol",
    "pubkey*",
    "requesttty",
    "serveralive*",
    "stricthostkeychecking",
    "tcpkeepalive",
    "updatehostkeys",
    "userknownhostsfile",
    "verifyhostkeydns",
    "visualhostkey",
};

absl::Status Unsupported(const std::string& what) {
  return Invalid("Muster's stand-in does not support ", Quoted(what),
                 "; it only runs commands on the job's hosts");
}

void ApplyOption(absl::string_view option, SshArguments& ssh) {
  option = absl::StripAsciiWhitespace(option);
  const absl::string_view typed = option.substr(0, option.find_first_of("= \t"));
  const std::string name = absl::AsciiStrToLower(typed);
  const std::string value(
      option.substr(std::min(option.find_first_not_of("= \t", typed.size()), option.size())));
  const auto matches = [&](const char* pattern) { return MatchesVariable(pattern, name); };
  if (name == "user") {
    ssh.user = value;
  } else if (name == "stdinnull") {
    ssh.without_input = ssh.without_input || value == "yes";
  } else if (std::ranges::none_of(kHarmlessOptions, matches)) {
    ssh.refusal.Update(Unsupported(absl::StrCat("-o ", typed)));
  }
}

absl::Status ReadFlags(const Words& words, size_t& next, SshArguments& ssh) {
  ASSIGN_OR_RETURN(const auto flags, ScanFlags(FlagsOfLetters(kAllLetters), words, next));
  for (const GivenFlag& flag : flags) {
    const char letter = flag.name[1];
    if (absl::StrContains(kRefusedLetters, letter)) ssh.refusal.Update(Unsupported(flag.name));
    if (letter == 'n' || letter == 'f') ssh.without_input = true;
    if (letter == 'f') ssh.in_background = true;
    if (letter == 'V') ssh.wants_version = true;
    if (letter == 'l') ssh.user = flag.value;
    if (letter == 'o') ApplyOption(flag.value, ssh);
  }
  return absl::OkStatus();
}

void ReadDestination(absl::string_view destination, SshArguments& ssh) {
  const bool is_uri = absl::ConsumePrefix(&destination, "ssh://");
  if (const size_t at = destination.rfind('@'); at != absl::string_view::npos) {
    ssh.user = std::string(destination.substr(0, at));
    destination.remove_prefix(at + 1);
  }
  ssh.host = std::string(is_uri ? destination.substr(0, destination.find(':')) : destination);
}

}  // namespace

absl::StatusOr<SshArguments> ParseSshArguments(const Words& words) {
  SshArguments ssh;
  size_t next = 0;
  RETURN_IF_ERROR(ReadFlags(words, next, ssh));
  if (next == words.size()) return ssh;
  const bool flags_ended = next > 0 && words[next - 1] == "--";
  ReadDestination(words[next++], ssh);
  // OpenSSH also takes flags between the host and the command.
  if (!flags_ended) RETURN_IF_ERROR(ReadFlags(words, next, ssh));
  ssh.command = absl::StrJoin(words.begin() + next, words.end(), " ");
  return ssh;
}

}  // namespace muster
