#include "ctl/hosts/hostfile.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/input/text_file.h"
#include "common/job/host_ranges.h"
#include "common/job/job_spec.h"
#include "common/os/account.h"

namespace muster {
namespace {

// What stands after the host: nothing, ":8" or "slots=8".
absl::StatusOr<uint32_t> ParseSlots(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view rest = lower;
  if (rest.empty()) return 0;
  if (!absl::ConsumePrefix(&rest, ":")) {
    const bool named = absl::ConsumePrefix(&rest, "slots");
    rest = absl::StripLeadingAsciiWhitespace(rest);
    if (!named || !absl::ConsumePrefix(&rest, "=")) {
      return Invalid("expected HOST, HOST slots=N or HOST:N");
    }
  }
  return ParseNumber(absl::StripAsciiWhitespace(rest), 1, kMaxRanksPerHost);
}

absl::Status ParseLine(absl::string_view line, int number, std::map<std::string, int>& first_lines,
                       std::vector<ListedHost>& hosts) {
  absl::string_view name = line.substr(0, line.find_first_of(" \t:"));
  ASSIGN_OR_RETURN(const uint32_t slots, ParseSlots(line.substr(name.size())));
  const size_t at = name.rfind('@');
  const std::string user(name.substr(0, at == absl::string_view::npos ? 0 : at));
  if (!user.empty()) RETURN_IF_ERROR(CheckUserName(user));
  name.remove_prefix(at + 1);
  ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandHosts(name));
  if (names.empty()) return Invalid("the host's name is missing");
  for (const std::string& host : names) {
    if (const auto [first, added] = first_lines.emplace(host, number); !added) {
      return Invalid(host, " is already on line ", first->second, "; list it once, with slots=N");
    }
    hosts.push_back({.name = host, .user = user, .slots = slots});
  }
  return hosts.size() > kMaxHosts ? Invalid("more than the limit of 16,384 hosts")
                                  : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<ListedHost>> ParseHostfile(absl::string_view text,
                                                      absl::string_view origin) {
  // Text copied from a web page may have no-break spaces.
  const std::string plain = absl::StrReplaceAll(text, {{"\u00A0", " "}});
  std::vector<ListedHost> hosts;
  std::map<std::string, int> first_lines;
  int number = 0;
  for (absl::string_view line : absl::StrSplit(plain, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line.substr(0, line.find('#')));
    if (line.empty()) continue;
    RETURN_IF_ERROR(Annotate(ParseLine(line, number, first_lines, hosts), origin, ":", number, ": ",
                             Quoted(line)));
  }
  if (hosts.empty()) return Invalid(origin, ": it names no host");
  return hosts;
}

absl::StatusOr<std::vector<ListedHost>> ReadHostList(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadTextFile(path);
  if (!text.ok()) return Invalid(text.status().message());
  return ParseHostfile(*text, path);
}

absl::StatusOr<std::vector<ListedHost>> ParseHostList(std::string text) {
  bool in_range = false;
  for (char& c : text) {
    if (c == '[' || c == ']') in_range = c == '[';
    if (!in_range && (c == ',' || c == ' ')) c = '\n';
  }
  return ParseHostfile(text, "entry");
}

std::vector<v1::HostRequest> ToRequests(const std::vector<ListedHost>& hosts) {
  std::vector<v1::HostRequest> requests;
  for (const ListedHost& host : hosts) {
    requests.emplace_back().set_name(host.name);
    requests.back().set_slots(host.slots);
  }
  return requests;
}

absl::StatusOr<std::vector<v1::HostRequest>> ReadHostfile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::vector<ListedHost> hosts, ReadHostList(path));
  return ToRequests(hosts);
}

}  // namespace muster
