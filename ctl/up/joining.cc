#include "ctl/up/joining.h"

#include <unistd.h>

#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "common/base/status.h"
#include "ctl/view/terminal.h"

namespace muster {

std::vector<std::string> JoinSettings::ToFlags() const {
  std::vector<std::string> flags = {"--owner=" + owner};
  if (!name.empty()) flags.push_back("--name=" + name);
  if (devices) flags.push_back("--devices=" + *devices);
  for (const Endpoint& at : controllers) flags.push_back("--controller=" + at.ToString());
  return flags;
}

void JoinSettings::AddFlags(Flags& flags) {
  flags.Add("--owner", "USER", Into(owner), "The user whose jobs this host is to run");
  flags.Add("--name", "NAME", Into(name), "What jobs call this host");
  flags.Add(
      "--devices", "IDS", [this](const std::string& ids) { return Into(devices.emplace())(ids); },
      "Its GPUs (default: those found)");
  flags.AddRepeated(
      "--controller", "ADDRESS:PORT",
      [this](const std::string& text) {
        ASSIGN_OR_RETURN(controllers.emplace_back(), ParseEndpoint(text, kDefaultControllerPort));
        return absl::OkStatus();
      },
      "Where the controller may be");
  flags.Require("--controller");
}

void Joined::Note(absl::string_view output) {
  for (absl::string_view line : absl::StrSplit(output, '\n')) {
    if (absl::ConsumePrefix(&line, kJoinedAt) && !IsLoopback(std::string(line))) {
      address = std::string(line);
    }
  }
}

void SayHowItFared(const std::string& host, const absl::Status& outcome) {
  const Painter paint(STDERR_FILENO);
  if (outcome.ok()) {
    Say(host, ": ", paint(Style::kGreen, "up"));
  } else {
    Say(host, ": ", paint(Style::kRed, "failed"), ": ", outcome.message());
  }
}

}  // namespace muster
