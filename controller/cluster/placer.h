// Gives jobs their hosts and GPUs: all or nothing, first come first served.
//
// A job that must wait claims the free GPUs that it would use. Later jobs may have the rest, so
// they fill gaps and yet can never starve it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

#include "common/job/job_spec.h"
#include "controller/cluster/fit.h"
#include "controller/cluster/host.h"

namespace muster {

// Offer it the waiting jobs in order, leasing what it returns before offering the next. Once
// anything is freed or a host changes, Reset it and start again.
class Placer {
 public:
  Placer(const Hosts& hosts, const PortLeases& ports) : hosts_(hosts), ports_(ports) {}

  // By machine rank, without ranks or addresses. Empty if the job must wait.
  std::vector<v1::JobHost> Place(const v1::JobSpec& spec, const std::string& user);

  // For a job whose attempt has failed. Each host keeps its machine rank and, if they are free, its
  // GPUs. If Muster chose the hosts, one that is out of service gives its place to another.
  std::vector<v1::JobHost> PlaceAgain(const v1::JobRecord& job);

  void Reset();

  // What a job that Place turned down waits for, to follow the words "waiting for".
  // Each answer looks at every host, so a list of jobs shares them through `known`.
  using Explanations = absl::flat_hash_map<std::string, std::string>;
  std::string Explain(const v1::JobRecord& job, Explanations& known) const;

 private:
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
  std::vector<Offer> OffersAgain(const v1::JobRecord& job) const;
  std::string ExplainFirstStart(const v1::JobSpec& spec, const std::string& user) const;
  std::string ExplainRestart(const v1::JobRecord& job) const;
  // Returns the hosts if every offer is whole, and otherwise claims what they have.
  std::vector<v1::JobHost> TakeOrClaim(const std::vector<Offer>& offers);
  // The offers that come closest. Empty if too few of the hosts are available.
  std::vector<Offer> BestOffers(const v1::JobSpec& spec, const HostGroup& group) const;
  std::vector<Offer> BestOffers(const v1::JobSpec& spec,
                                const std::vector<HostGroup>& groups) const;
  static std::string DescribeShortfall(const std::vector<Offer>& offers, const v1::JobSpec& spec);

  const Hosts& hosts_;
  const PortLeases& ports_;
  absl::flat_hash_set<std::pair<const Host*, std::string>> claimed_;
  // Requests that neither fit nor claim anything, so that a long queue of them costs little.
  absl::flat_hash_set<std::string> hopeless_;
};

}  // namespace muster
