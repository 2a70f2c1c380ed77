#include "common/job/host_ranges.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"

#include "common/base/address.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"

namespace muster {
namespace {

constexpr size_t kLongestName = 253;

absl::Status TooMany() { return Invalid("more than the limit of 16,384 hosts"); }

// What stands between one pair of brackets.
absl::StatusOr<std::vector<std::string>> ExpandNumbers(absl::string_view ranges) {
  std::vector<std::string> numbers;
  for (absl::string_view range : absl::StrSplit(ranges, ',')) {
    range = absl::StripAsciiWhitespace(range);
    const std::vector<absl::string_view> ends = absl::StrSplit(range, absl::MaxSplits('-', 1));
    const absl::StatusOr<uint64_t> first = ParseNumber(ends.front(), 0, INT64_MAX);
    const absl::StatusOr<uint64_t> last = ParseNumber(ends.back(), first.value_or(0), INT64_MAX);
    if (!first.ok() || !last.ok() || ends.front().size() > kLongestName) {
      return Invalid(Quoted(range), " is not a rising range of numbers, as in gpu[01-04]");
    }
    if (numbers.size() + (*last - *first) >= kMaxHosts) return TooMany();
    for (uint64_t number = *first; number <= *last; ++number) {
      numbers.push_back(
          absl::StrFormat("%0*d", absl::StripAsciiWhitespace(ends.front()).size(), number));
    }
  }
  return numbers;
}

absl::StatusOr<std::vector<std::string>> ExpandName(absl::string_view pattern) {
  std::vector<std::string> names = {""};
  absl::string_view rest = pattern;
  while (!rest.empty()) {
    const size_t open = std::min(rest.find('['), rest.size());
    if (names[0].size() + open > kLongestName) return CheckHostName(pattern);
    for (std::string& name : names) absl::StrAppend(&name, rest.substr(0, open));
    if (open == rest.size()) break;
    const size_t close = rest.find(']', open);
    if (close == absl::string_view::npos) {
      return Invalid(Quoted(pattern), " lacks a closing bracket");
    }
    ASSIGN_OR_RETURN(const auto numbers, ExpandNumbers(rest.substr(open + 1, close - open - 1)));
    if (names.size() * numbers.size() > kMaxHosts) return TooMany();
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& number : numbers) longer.push_back(name + number);
    }
    names = std::move(longer);
    rest.remove_prefix(close + 1);
  }
  return names;
}

// A name such as gpu01, split before its closing digits.
struct NumberedName {
  absl::string_view stem;
  // Empty if the name ends in no digits, or in too many for a range.
  absl::string_view digits;
  uint64_t number = 0;
};

NumberedName SplitNumber(absl::string_view name) {
  const size_t end = name.find_last_not_of("0123456789") + 1;
  const absl::StatusOr<uint64_t> number = ParseNumber(name.substr(end), 0, INT64_MAX);
  // An address stays whole, since scripts that are given addresses expect no ranges.
  if (!number.ok() || end == 0 || name[end - 1] == '.' || name[end - 1] == ':') return {name};
  return {name.substr(0, end), name.substr(end), *number};
}

// Returns what stands between the brackets, for names with one stem.
std::string CompressNumbers(const std::vector<NumberedName>& names) {
  std::string ranges;
  for (size_t first = 0, last = 0; first < names.size(); first = ++last) {
    const size_t width = names[first].digits.size();
    while (last + 1 < names.size() &&
           names[last + 1].digits == absl::StrFormat("%0*d", width, names[last].number + 1)) {
      ++last;
    }
    absl::StrAppend(&ranges, first == 0 ? "" : ",", names[first].digits);
    if (last > first) absl::StrAppend(&ranges, "-", names[last].digits);
  }
  return ranges;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> ExpandHosts(absl::string_view text) {
  std::vector<std::string> hosts;
  bool in_brackets = false;
  for (size_t start = 0, i = 0; i <= text.size(); ++i) {
    if (i < text.size()) {
      if (text[i] == '[' || text[i] == ']') in_brackets = text[i] == '[';
      if (in_brackets || (text[i] != ',' && !absl::ascii_isspace(text[i]))) continue;
    }
    const absl::string_view pattern = text.substr(start, i - start);
    start = i + 1;
    if (pattern.empty()) continue;
    ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandName(pattern));
    for (const std::string& name : names) RETURN_IF_ERROR(CheckHostName(name));
    hosts.insert(hosts.end(), names.begin(), names.end());
    if (hosts.size() > kMaxHosts) return TooMany();
  }
  return hosts;
}

std::string CompressHosts(const std::vector<std::string>& hosts) {
  std::string list;
  for (size_t next = 0; next < hosts.size();) {
    std::vector<NumberedName> alike = {SplitNumber(hosts[next++])};
    for (; next < hosts.size() && !alike[0].digits.empty(); ++next) {
      const NumberedName name = SplitNumber(hosts[next]);
      if (name.digits.empty() || name.stem != alike[0].stem) break;
      alike.push_back(name);
    }
    absl::StrAppend(&list, list.empty() ? "" : ",", alike[0].stem);
    list += alike.size() == 1 ? std::string(alike[0].digits) : "[" + CompressNumbers(alike) + "]";
  }
  return list;
}

}  // namespace muster
