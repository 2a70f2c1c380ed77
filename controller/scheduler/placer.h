// Gives jobs their hosts and GPUs: all or nothing, in the order in which it is offered them.
//
// A job that must wait claims the free GPUs that it would use. Later jobs may have the rest, so
// they fill gaps and yet can never starve it. It keeps its claims while a host that it needs is
// away, but only for so long, or one broken host could leave all the others idle.
//
// Where timeouts show when a job will start, it books the GPUs that it will have then, and lends
// them until that time.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

#include "common/job/job_spec.h"
#include "controller/hosts/host.h"
#include "controller/scheduler/fit.h"
#include "controller/scheduler/running_jobs.h"

namespace muster {

inline constexpr absl::Duration kClaimsOutlastAHostFor = absl::Minutes(15);

// Returns a key that is equal for jobs that ask for the same.
std::string RequestKey(const v1::JobRecord& job);

// Serves one round: offer it the waiting jobs in order. Once anything is freed, a host changes or
// `valid_until` comes, start again with a new one.
class Placer {
 public:
  Placer(const Hosts& hosts, const PortLeases& ports, const RunningJobs& running)
      : hosts_(hosts), ports_(ports), running_(running) {}

  // Returns the hosts by machine rank, without ranks or addresses, or none if the job must wait.
  //
  // In a restart each host keeps its machine rank, its number of GPUs and, if they are free, the
  // same GPUs. If Muster chose the hosts, one that is out of service gives its place to another,
  // and so does one that is under suspicion, or whose GPUs others have taken, if another is free.
  // The job's own spares come first. With too few, a job that has min_hosts goes without, and its
  // machine ranks close up.
  std::vector<v1::JobHost> Place(const v1::JobRecord& job, absl::Time now);

  // Returns whether Place would give a job that restarts its hosts, its backoff aside.
  bool CanRestart(const v1::JobRecord& job) const;

  // Backfill, in placer_backfill.cc. `hold` is how long the job may keep its GPUs.
  // As Place, but it may borrow booked GPUs, and it claims nothing if it cannot start.
  std::vector<v1::JobHost> StartNow(const v1::JobRecord& job, absl::Duration hold, absl::Time now);
  // Books the GPUs that will be free first, and returns when. Returns nothing, and books nothing,
  // if the job would have to wait for one that has no timeout.
  std::optional<absl::Time> Book(const v1::JobRecord& job, absl::Duration hold, absl::Time now);
  // Returns false only if the job can neither start without a loan nor claim a GPU.
  bool MayClaim(const v1::JobRecord& job, absl::Time now);
  // Returns true only if the host has GPUs, and none to give or to lend.
  bool IsSurelyFull(absl::string_view host);
  // Returns whether no GPU is left to give or to lend.
  bool IsFull();

  // Preemption, in placer_preemption.cc.
  struct Room {
    // Each with its host's name.
    std::vector<std::pair<std::string, std::string>> gpus;
    // Those of their holders that have yet to be told to go.
    std::set<uint64_t> victims;
  };
  // Claims GPUs on which the job can start once their holders have gone. Returns nothing, and
  // claims nothing, if there are no such GPUs.
  std::optional<Room> MakeRoom(const v1::JobRecord& job, bool may_preempt);
  // Keeps StartNow and MakeRoom off a room that an earlier round made, until its own job's turn.
  void Close(const Room& room);
  void Open(const Room& room);

  // The hosts and ports now show the leases of all the jobs that have been placed.
  void OnLeased();
  // Counts the times that a GPU has been claimed for a job that waits.
  size_t claims() const { return waiting_claims_; }
  // Returns when time alone changes one of the answers that have been given.
  absl::Time valid_until() const { return valid_until_; }

  // What a job that Place turned down waits for, to follow the words "waiting for".
  // Each answer looks at every host, so a list of jobs shares them through `known`.
  using Explanations = absl::flat_hash_map<std::string, std::string>;
  std::string Explain(const v1::JobRecord& job, absl::Time now, Explanations& known) const;

 private:
  using HostFilter = absl::FunctionRef<bool(const Host&)>;

  // A GPU that a job of this round has been given, or is waiting for.
  struct Claim {
    absl::Time lent_until = absl::InfinitePast();
    absl::Time free_at = absl::InfiniteFuture();
  };

  // Which GPUs a job may count on, other than those that are neither held nor claimed.
  struct Outlook {
    // Either may be null. Returns nothing for a GPU that will not do. The cheapest are chosen.
    absl::FunctionRef<std::optional<int64_t>(const Lease* holder, const Claim* claim)> cost;
    // The job is not to start yet, so a port that is in use may come free too.
    bool waits = true;
  };

  // What one host can give a job.
  struct Offer {
    // Null for a place that no host can fill.
    const Host* host = nullptr;
    std::vector<std::string> gpu_ids;
    size_t missing_gpus = 0;
    // Processes outside Muster hold so many that no job's end can make up for them.
    bool is_hopeless = false;
    size_t spare_gpus = 0;
    // How many jobs the host has.
    size_t jobs = 0;
    // The job that has the master port, if this host would need it.
    std::optional<uint64_t> port_holder;
    // Under an outlook: what its dearest GPU costs, and how many of them are held.
    int64_t cost = 0;
    size_t held_gpus = 0;

    bool has_gpus() const { return host != nullptr && missing_gpus == 0 && host->IsAvailable(); }
    bool whole() const { return has_gpus() && !port_holder; }
  };

  class History;

  // What a spare holds for the job `job_id` counts as free.
  Offer OfferOf(const Host& host, const Demand& demand, uint32_t port,
                const std::vector<std::string>& preferred_gpus = {}, uint64_t job_id = 0) const;
  void PickFreeGpus(const Demand& demand, const std::vector<std::string>& preferred_gpus,
                    uint64_t job_id, Offer& offer) const;
  void PickCheapestGpus(const Demand& demand, uint64_t job_id, Offer& offer) const;
  // Returns an offer with all its GPUs for each of the job's hosts, or none.
  std::vector<Offer> OffersUnder(const Outlook& outlook, const v1::JobRecord& job);
  std::vector<HostGroup> GroupsToSearch(const v1::JobRecord& job) const;
  std::vector<Offer> FirstOffers(const v1::JobRecord& job, HostFilter counts) const;
  // Returns false only if too few GPUs can be had until then. It is quick on a busy cluster.
  bool MayStart(const v1::JobRecord& job, absl::Time gone_by);
  // Returns until when the host can spare so many GPUs.
  absl::Time SparedUntil(const Host& host, uint32_t gpus) const;
  const Claim* ClaimOn(const Host& host, const std::string& gpu_id) const;
  // The jobs that have the offers' GPUs and ports.
  static std::set<uint64_t> HoldersOf(const std::vector<Offer>& offers);
  // Returns the offers if the job can start once the holders for which `cost` has an answer go.
  std::vector<Offer> OffersWithout(const v1::JobRecord& job,
                                   absl::FunctionRef<std::optional<int64_t>(uint64_t)> cost);
  void FindRoom();
  bool IsWorthWaitingFor(const Host& host, const v1::JobRecord& job, absl::Time now);
  std::vector<v1::JobHost> PlaceFirst(const v1::JobRecord& job, absl::Time now);
  std::vector<v1::JobHost> PlaceAgain(const v1::JobRecord& job, absl::Time now);
  std::vector<Offer> OffersAgain(const v1::JobRecord& job) const;
  // Returns a host or null for each of the job's places.
  std::vector<const Host*> ChooseAgain(const v1::JobRecord& job, const History& history,
                                       const HostGroup& group) const;
  // A spare takes a host that is free now, and claims nothing while it waits.
  std::vector<v1::JobHost> PlaceSpare(const v1::JobRecord& spare);
  // Keeps later jobs of this round off the hosts that the job's spares will take in the next.
  void ClaimSpares(const v1::JobRecord& job, const Offer& like);
  std::optional<Offer> SpareOffer(const v1::JobRecord& job, const v1::Spare& spare) const;
  std::string ExplainFirstStart(const v1::JobRecord& job) const;
  std::string ExplainRestart(const v1::JobRecord& job, absl::Time now) const;
  void ClaimAs(const Claim& claim, const std::vector<Offer>& offers);
  void WaitFor(const std::vector<Offer>& offers, const Claim& claim);
  // Keeps later jobs of this round off the job's master port, if it names one.
  void ClaimPort(const v1::JobRecord& job, const Host& master);
  std::vector<v1::JobHost> Take(const v1::JobRecord& job, const std::vector<Offer>& offers,
                                absl::Time gone_by = absl::InfiniteFuture());
  bool HasRoom(const Host& host) const;
  bool HasGpusToOffer(absl::string_view host) const;
  // Returns whether it is still before `time`, and if so notes that the answer lasts until then.
  bool IsBefore(absl::Time time, absl::Time now);
  // The offers that come closest, among the hosts that `counts` accepts. Empty if those are too
  // few.
  std::vector<Offer> BestOffers(const v1::JobRecord& job, const HostGroup& group,
                                HostFilter counts) const;
  std::vector<Offer> BestOffers(const v1::JobRecord& job, const std::vector<HostGroup>& groups,
                                HostFilter counts) const;
  // Leaves so many of the offers, in the order of their places.
  void KeepBest(const v1::JobRecord& job, uint32_t count, std::vector<Offer>& offers) const;
  static std::string DescribeShortfall(const std::vector<Offer>& offers, const v1::JobSpec& spec);

  const Hosts& hosts_;
  const PortLeases& ports_;
  const RunningJobs& running_;
  // Set only during OffersUnder, for OfferOf.
  const Outlook* outlook_ = nullptr;
  absl::flat_hash_map<std::pair<const Host*, std::string>, Claim> claimed_;
  size_t waiting_claims_ = 0;
  // The jobs that this round has chosen to preempt.
  std::set<uint64_t> victims_;
  // The GPUs of the closed rooms.
  absl::flat_hash_set<std::pair<std::string, std::string>> closed_;
  // The hosts that have a free GPU to lend.
  absl::flat_hash_map<absl::string_view, const Host*> with_loans_;
  // For a number of GPUs, until when each host can spare them, latest first. Claims made since can
  // only make it too hopeful.
  absl::flat_hash_map<uint32_t, std::vector<absl::Time>> spared_until_;
  // The hosts that have a GPU that is neither held nor claimed, by name. Place looks for them when
  // it first needs them.
  absl::flat_hash_map<absl::string_view, const Host*> with_room_;
  bool room_is_known_ = false;
  size_t hosts_with_gpus_ = 0;
  // What the placed jobs take, until their leases show it, and the ports that MakeRoom keeps.
  absl::flat_hash_map<const Host*, size_t> unleased_jobs_;
  PortLeases unleased_ports_;
  absl::Time valid_until_ = absl::InfiniteFuture();
};

}  // namespace muster
