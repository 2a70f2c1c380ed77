#include "ctl/client/client.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"

#include "common/os/files.h"
#include "ctl/client/config_file.h"
#include "ctl/view/terminal.h"

namespace muster {
namespace {

// How long even a first call waits, where a standby may be taking over.
constexpr absl::Duration kTakeover = absl::Seconds(10);

bool IsBreak(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status);
}

}  // namespace

absl::StatusOr<Client> Client::Open() {
  const absl::StatusOr<ClientConfig> config = ReadClientConfig(ConfigPath());
  if (absl::IsNotFound(config.status())) {
    return Refused("no cluster is configured: there is no ", ConfigPath(),
                   "\n  To start one on this machine:  ctl up --local 2"
                   "\n  Or on hosts, over ssh:         ctl up --hostfile FILE"
                   "\n  To try one job on its own:     ctl run --local FILE"
                   "\n  To use an existing cluster, put its config in that file, or name it in "
                   "$MUSTER_CONFIG.");
  }
  RETURN_IF_ERROR(config.status());
  return Client(*config);
}

Client::Client(ClientConfig config)
    : config_(std::move(config)),
      connection_(rpc::Connection::ToAny(config_.controllers, config_.token.ca_pem)),
      sign_of_life_(config_.started_in) {
  // The folder may be on another machine, which shares only the config with this one.
  if (!sign_of_life_.empty() && !PathExists(sign_of_life_)) sign_of_life_ = ConfigPath();
}

absl::Status Client::Retry(const std::function<absl::Status()>& call, bool repeatable) {
  const absl::Time patient_until =
      config_.controllers.size() > 1 ? absl::Now() + kTakeover : absl::InfinitePast();
  for (absl::Duration delay = absl::Milliseconds(20);;
       delay = std::min(2 * delay, absl::Seconds(1))) {
    const absl::Status status = call();
    // A request that got through may have been acted on, so its answer is worth waiting for.
    reached_ = reached_ || !rpc::NeverConnected(status);
    const bool awaits_takeover = rpc::NeverConnected(status) && absl::Now() < patient_until;
    if (!IsBreak(status) || !((reached_ && repeatable) || awaits_takeover)) return Explain(status);
    if (!sign_of_life_.empty() && !PathExists(sign_of_life_)) {
      return absl::UnavailableError("the cluster has been taken down");
    }
    if (reached_ && !std::exchange(complained_, true)) {
      Say("ctl: lost the controller (", rpc::DescribeFailure(status),
          "); jobs keep running, and ctl keeps trying");
    }
    absl::SleepFor(delay);
    connection_ = rpc::Connection::ToAny(config_.controllers, config_.token.ca_pem);
  }
}

void Client::OnAnswer() {
  reached_ = true;
  if (std::exchange(complained_, false)) Say("ctl: the controller is back");
}

absl::Status Client::Explain(const absl::Status& status) const {
  if (absl::IsUnauthenticated(status)) {
    return {status.code(),
            absl::StrCat(status.message(), "; ask its admin for a new ", ConfigPath())};
  }
  if (absl::IsUnimplemented(status)) {
    return absl::UnimplementedError(
        "the controller is too old for this; upgrade muster-controller");
  }
  if (!IsBreak(status)) return status;
  return absl::UnavailableError(absl::StrCat(
      "cannot reach the controller at ", FormatControllers(config_.controllers), ": ",
      rpc::DescribeFailure(status), "\n  ",
      config_.started_in.empty()
          ? "Check that muster-controller runs there, and the address and token in " + ConfigPath()
          : "Run 'ctl up --hostfile' again if the cluster is over ssh. Else clear it away with "
            "'ctl down', and start another."));
}

}  // namespace muster
