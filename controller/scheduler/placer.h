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
#include "controller/hosts/host.h"
#include "controller/scheduler/fit.h"

namespace muster {

inline constexpr absl::Duration kClaimsOutlastAHostFor = absl::Minutes(15);

// Returns a key that is equal for jobs that ask for the same.
std::string RequestKey(const v1::JobRecord& job);

// Serves one round: offer it the waiting jobs in order. Once anything is freed, a host changes or
// `valid_until` comes, start again with a new one.
class Placer {
 public:
  Placer(const Hosts& hosts, const PortLeases& ports) : hosts_(hosts), ports_(ports) {}

  // Returns the hosts by machine rank, without ranks or addresses, or none if the job must wait.
  //
  // In a restart each host keeps its machine rank, its number of GPUs and, if they are free, the
  // same GPUs. If Muster chose the hosts, one that is out of service gives its place to another,
  // and so does one that is under suspicion if another is free.
  std::vector<v1::JobHost> Place(const v1::JobRecord& job, absl::Time now);

  // The hosts and ports now show the leases of all the jobs that have been placed.
  void OnLeased();
  // Counts the GPUs that have been given out or claimed.
  size_t claims() const { return claimed_.size(); }
  // Returns when time alone changes one of the answers that have been given.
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
    // How many jobs the host has.
    size_t jobs = 0;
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
  std::vector<v1::JobHost> Take(const v1::JobRecord& job, const std::vector<Offer>& offers);
  bool HasRoom(const Host& host) const;
  // Returns false only if the job can neither start nor claim a GPU. It is quick on a full cluster.
  bool MayGetAnything(const v1::JobRecord& job, HostFilter counts);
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
  // The hosts that have a GPU that is neither held nor claimed, by name. Place looks for them when
  // it first needs them.
  absl::flat_hash_map<absl::string_view, const Host*> with_room_;
  bool room_is_known_ = false;
  size_t hosts_with_gpus_ = 0;
  // What the placed jobs take, until their leases show it.
  absl::flat_hash_map<const Host*, size_t> unleased_jobs_;
  PortLeases unleased_ports_;
  absl::Time valid_until_ = absl::InfiniteFuture();
};

}  // namespace muster
