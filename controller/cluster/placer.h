// Gives jobs their hosts and GPUs: all or nothing, first come first served.
//
// A job that must wait claims the free GPUs that it would use. Later jobs may have the rest, so
// they fill gaps and yet can never starve it. It keeps its claims while a host that it needs is
// away, but only for so long, or one broken host could leave all the others idle.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

#include "common/job/job_spec.h"
#include "controller/cluster/fit.h"
#include "controller/cluster/host.h"

namespace muster {

inline constexpr absl::Duration kClaimsOutlastAHostFor = absl::Minutes(15);

// Offer it the waiting jobs in order, leasing what it returns before offering the next. Once
// anything is freed, a host changes or `valid_until` comes, Reset it and start again.
class Placer {
 public:
  Placer(const Hosts& hosts, const PortLeases& ports) : hosts_(hosts), ports_(ports) {}

  // Returns the hosts by machine rank, without ranks or addresses, or none if the job must wait.
  //
  // In a restart each host keeps its machine rank, its number of GPUs and, if they are free, the
  // same GPUs. If Muster chose the hosts, one that is out of service gives its place to another,
  // and so does one that is under suspicion if another is free.
  std::vector<v1::JobHost> Place(const v1::JobRecord& job, absl::Time now);

  void Reset();
  // When time alone changes one of the answers given since the last Reset.
  absl::Time valid_until() const { return valid_until_; }

  // What a job that Place turned down waits for, to follow the words "waiting for".
  // Each answer looks at every host, so a list of jobs shares them through `known`.
  using Explanations = absl::flat_hash_map<std::string, std::string>;
  std::string Explain(const v1::JobRecord& job, absl::Time now, Explanations& known) const;

 private:
  using HostFilter = absl::FunctionRef<bool(const Host&)>;

  // What one host can give a job now.
  struct Offer {
    // Null for a place that no host can fill.
    const Host* host = nullptr;
    std::vector<std::string> gpu_ids;
    size_t missing_gpus = 0;
    size_t spare_gpus = 0;
    // The job that has the master port, if this host would need it.
    std::optional<uint64_t> port_holder;

    bool whole() const {
      return host != nullptr && missing_gpus == 0 && !port_holder && host->WhyUnavailable().empty();
    }
  };

  Offer OfferOf(const Host& host, const Demand& demand, uint32_t port,
                const std::vector<std::string>& preferred_gpus = {}) const;
  std::vector<v1::JobHost> PlaceFirst(const v1::JobRecord& job, absl::Time now);
  std::vector<v1::JobHost> PlaceAgain(const v1::JobRecord& job, absl::Time now);
  std::vector<Offer> OffersAgain(const v1::JobRecord& job) const;
  std::string ExplainFirstStart(const v1::JobRecord& job) const;
  std::string ExplainRestart(const v1::JobRecord& job, absl::Time now) const;
  void Claim(const std::vector<Offer>& offers);
  static std::vector<v1::JobHost> Take(const std::vector<Offer>& offers);
  // Returns whether it is still before `time`, and if so notes that the answer lasts until then.
  bool IsBefore(absl::Time time, absl::Time now);
  // The offers that come closest, among the hosts that `counts` accepts. Empty if those are too
  // few.
  std::vector<Offer> BestOffers(const v1::JobRecord& job, const HostGroup& group,
                                HostFilter counts) const;
  std::vector<Offer> BestOffers(const v1::JobRecord& job, const std::vector<HostGroup>& groups,
                                HostFilter counts) const;
  static std::string DescribeShortfall(const std::vector<Offer>& offers, const v1::JobSpec& spec);

  const Hosts& hosts_;
  const PortLeases& ports_;
  absl::flat_hash_set<std::pair<const Host*, std::string>> claimed_;
  // Requests that neither fit nor claim anything, so that a long queue of them costs little.
  absl::flat_hash_set<std::string> hopeless_;
  absl::Time valid_until_ = absl::InfiniteFuture();
};

}  // namespace muster
