#include "common/os/signals.h"

#include <csignal>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {

absl::StatusOr<int> ParseSignal(absl::string_view text) {
  if (int number = 0; absl::SimpleAtoi(text, &number) && IsSignal(number)) return number;
  const std::string upper = absl::AsciiStrToUpper(absl::StripAsciiWhitespace(text));
  const std::string name = absl::StrCat("SIG", absl::StripPrefix(upper, "SIG"));
  for (int number = 1; IsSignal(number); ++number) {
    if (SignalName(number) == name) return number;
  }
  return Invalid(Quoted(text), " is not a signal; write it like SIGTERM, USR1 or 15");
}

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? absl::StrCat("SIG", name) : absl::StrCat("signal ", signal);
}

bool IsSignal(int number) { return number > 0 && number < NSIG; }

std::string DescribeExit(int code, int signal) {
  return signal == 0 ? absl::StrCat("exited with status ", code)
                     : absl::StrCat("was killed by ", SignalName(signal));
}

}  // namespace muster
