#include "common/base/times.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {
namespace {

std::optional<absl::Duration> Unit(absl::string_view name) {
  if (name == "ms") return absl::Milliseconds(1);
  if (name == "s" || name == "sec") return absl::Seconds(1);
  if (name == "m" || name == "min") return absl::Minutes(1);
  if (name == "h") return absl::Hours(1);
  if (name == "d") return absl::Hours(24);
  return std::nullopt;
}

// Removes and returns the leading characters that are among `allowed`, and any spaces after them.
absl::string_view TakeSpan(absl::string_view& text, absl::string_view allowed) {
  const absl::string_view span = text.substr(0, text.find_first_not_of(allowed));
  text = absl::StripLeadingAsciiWhitespace(text.substr(span.size()));
  return span;
}

}  // namespace

absl::StatusOr<absl::Duration> ParseDuration(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view rest = lower;
  absl::Duration total;
  do {
    const absl::string_view digits = TakeSpan(rest, "0123456789.");
    const std::optional<absl::Duration> unit =
        digits == lower ? absl::Seconds(1) : Unit(TakeSpan(rest, "abcdefghijklmnopqrstuvwxyz"));
    double count = 0;
    if (!absl::SimpleAtod(digits, &count) || !unit) {
      return Invalid(Quoted(text), " is not a duration; write it like 90s, 10m, 1h30m or 2d");
    }
    total += *unit * count;
  } while (!rest.empty());
  if (total > kLongestDuration) return Invalid(Quoted(text), " is longer than the limit of 3650d");
  return total;
}

absl::StatusOr<absl::Duration> ParsePeriod(absl::string_view text) {
  absl::StatusOr<absl::Duration> period = ParseDuration(text);
  if (period.ok() && *period < absl::Seconds(1)) return Invalid("it must be at least 1s");
  return period;
}

std::string ShortDuration(absl::Duration duration) {
  duration = std::max(duration, absl::ZeroDuration());
  const int64_t seconds = absl::ToInt64Seconds(duration);
  if (seconds < 10 && duration != absl::Seconds(seconds)) {
    return absl::StrFormat("%.1fs", absl::ToDoubleSeconds(duration));
  }
  if (seconds < 60) return absl::StrCat(seconds, "s");
  if (seconds < 3600) return absl::StrFormat("%dm%02ds", seconds / 60, seconds % 60);
  if (seconds < 86400) return absl::StrFormat("%dh%02dm", seconds / 3600, seconds / 60 % 60);
  return absl::StrFormat("%dd%02dh", seconds / 86400, seconds / 3600 % 24);
}

google::protobuf::Duration ToProto(absl::Duration duration) {
  google::protobuf::Duration proto;
  proto.set_seconds(absl::IDivDuration(duration, absl::Seconds(1), &duration));
  proto.set_nanos(static_cast<int32_t>(absl::ToInt64Nanoseconds(duration)));
  return proto;
}

google::protobuf::Timestamp ToProto(absl::Time time) {
  const timespec parts = absl::ToTimespec(time);
  google::protobuf::Timestamp proto;
  proto.set_seconds(parts.tv_sec);
  proto.set_nanos(static_cast<int32_t>(parts.tv_nsec));
  return proto;
}

absl::Duration FromProto(const google::protobuf::Duration& duration) {
  return absl::Seconds(duration.seconds()) + absl::Nanoseconds(duration.nanos());
}

absl::Time FromProto(const google::protobuf::Timestamp& time) {
  return absl::FromUnixSeconds(time.seconds()) + absl::Nanoseconds(time.nanos());
}

}  // namespace muster
