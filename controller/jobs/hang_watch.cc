#include "controller/jobs/hang_watch.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "common/base/times.h"
#include "controller/blame/stacks.h"

namespace muster {
namespace {

constexpr absl::Duration kLeastPause = absl::Milliseconds(100);

}  // namespace

HangWatch::HangWatch(absl::Duration warn_after, absl::Duration timeout, absl::Time last_activity)
    : warn_after_(warn_after),
      timeout_(timeout),
      last_activity_(last_activity),
      next_round_(last_activity + std::min(warn_after, timeout)) {}

v1::InspectOrder HangWatch::StartRound(std::set<int> machine_ranks, absl::Time now) {
  order_.set_request_id(absl::StrCat("hang-", absl::ToUnixMicros(now)));
  order_.set_stacks(std::exchange(wants_stacks_, false));
  asked_at_ = now;
  awaited_ = std::move(machine_ranks);
  views_.clear();
  next_round_ = now + kStacksPatience;
  return order_;
}

HangWatch::Outcome HangWatch::OnAnswer(int machine_rank, const v1::Inspection& answer,
                                       absl::Time now) {
  if (answer.request_id() != order_.request_id() || awaited_.erase(machine_rank) == 0) {
    return Outcome::kPending;
  }
  // The host measured this between the asking and now, and gathering stacks takes a while.
  const absl::Duration quiet_for = std::max(FromProto(answer.quiet_for()), absl::ZeroDuration());
  OnActivity((order_.stacks() ? asked_at_ : now) - quiet_for);
  views_.insert(views_.end(), answer.ranks().begin(), answer.ranks().end());
  if (!awaited_.empty()) return Outcome::kPending;

  const absl::Duration silence = asked_at_ - last_activity_;
  if (silence >= timeout_ && order_.stacks()) return Outcome::kHung;
  wants_stacks_ = silence >= timeout_;
  const bool long_silent = silence >= warn_after_;
  // Once it has warned, it looks for the end of the silence too.
  const absl::Time next_warning =
      long_silent ? now + std::min(warn_after_, kStacksPatience) : last_activity_ + warn_after_;
  next_round_ = std::max(std::min(next_warning, last_activity_ + timeout_), now + kLeastPause);
  return long_silent ? Outcome::kSilent : Outcome::kActive;
}

}  // namespace muster
