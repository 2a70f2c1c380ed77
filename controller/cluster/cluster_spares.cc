// Holds further hosts prepared for a job, so that one can stand in for a host that fails.

#include <algorithm>

#include "absl/strings/str_cat.h"

#include "common/job/launcher.h"
#include "controller/cluster/cluster.h"
#include "controller/hosts/job_terms.h"

namespace muster {
namespace {

v1::JobSpec MakeSpare(const v1::JobRecord& job, const Hosts& hosts) {
  v1::JobSpec spec = job.spec();
  spec.set_name("spare");
  spec.set_unlisted(true);
  spec.set_host_count(1);
  spec.clear_master_port();
  spec.clear_timeout();
  spec.clear_restarts();
  spec.clear_notify();
  spec.clear_notify_url();
  ClearQueueKeys(spec);
  spec.clear_spares();
  spec.clear_services();
  // It would start a node.
  if (LauncherOf(spec).runs_on_ray) spec.set_launcher(kHostLauncher.name);
  spec.clear_min_hosts();
  spec.mutable_launch()->set_typed(absl::StrCat("a spare for job ", job.id()));
  std::set<std::string> excluded = BlamedHosts(job);
  excluded.insert(spec.exclude().begin(), spec.exclude().end());
  excluded.insert(job.unfit_spares().begin(), job.unfit_spares().end());
  spec.mutable_exclude()->Assign(excluded.begin(), excluded.end());

  const v1::JobHost& like = job.attempts().rbegin()->assignments(0).host();
  v1::Spare& spare = *spec.mutable_spare();
  spare.set_job_id(job.id());
  spare.set_gpus(like.gpu_ids_size());
  if (const auto host = hosts.find(like.name()); host != hosts.end()) {
    spare.set_kind(host->second.kind);
  }
  return spec;
}

const std::string& HostOf(const Job& spare) { return spare.attempt().assignments(0).host().name(); }

bool IsPrepared(const Job& spare) {
  return spare.placed() && !spare.attempt().has_stop_time() &&
         spare.attempt().assignments(0).report().phase() == v1::AttemptReport::PREPARED;
}

bool RunsOn(const Job& job, const std::string& host) {
  return job.placed() && std::ranges::count(job.attempt().assignments(), host,
                                            [](const v1::AssignmentRecord& assignment) {
                                              return assignment.host().name();
                                            }) > 0;
}

}  // namespace

void Cluster::TendSpares(Job& job, absl::Time now) {
  const v1::JobRecord& record = job.record();
  if (record.spec().spares() == 0) return;
  if (job.ended() || (!job.placed() && !IsRestart(record))) {
    const auto spares = spares_.extract(record.id());
    for (const uint64_t id : spares ? spares.mapped().ids : std::set<uint64_t>()) {
      Cancel(id, "its job", /*skip_grace=*/true, now);
    }
    return;
  }
  if (!job.placed()) return;
  std::set<uint64_t>& ids = spares_[record.id()].ids;
  for (const uint64_t id : std::set(ids)) {
    Job& spare = jobs_.at(id);
    if (!spare.placed() || (!RunsOn(job, HostOf(spare)) && !spare.record().stood_in())) continue;
    ids.erase(id);
    spare.StandIn(now);
    Settle(spare, now);
  }
  while (ids.size() < record.spec().spares()) {
    v1::JobRecord spare;
    spare.set_user(record.user());
    *spare.mutable_spec() = MakeSpare(record, hosts());
    // These make it count against its user's limit while it waits.
    spare.set_most_gpus(spare.spec().spare().gpus());
    spare.set_by_admin(record.by_admin());
    ids.insert(AddJob(std::move(spare), now));
  }
}

// A restart would pass such a spare over, and a drain would wait for it.
void Cluster::DropSparesOutOfService(absl::Time now) {
  std::vector<uint64_t> useless;
  for (const auto& [job_id, spares] : spares_) {
    for (const uint64_t id : spares.ids) {
      const Job& spare = jobs_.at(id);
      if (!spare.placed() || spare.attempt().has_stop_time()) continue;
      const auto host = hosts().find(HostOf(spare));
      if (host != hosts().end() && host->second.IsOutOfService()) useless.push_back(id);
    }
  }
  for (const uint64_t id : useless) Cancel(id, "its job", /*skip_grace=*/true, now);
}

void Cluster::OnSpareEnded(const v1::JobRecord& spare, absl::Time now) {
  const uint64_t job_id = spare.spec().spare().job_id();
  const auto spares = spares_.find(job_id);
  if (spares == spares_.end() || spares->second.ids.erase(spare.id()) == 0) return;
  const auto found = jobs_.find(job_id);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  const v1::Cause::Kind kind = spare.cause().kind();
  if (kind != v1::Cause::HOST_LOST && kind != v1::Cause::CANCELLED && !spare.attempts().empty()) {
    const std::string& host = spare.attempts(0).assignments(0).host().name();
    job.AddUnfitSpare(host);
    changed_jobs_.insert(job_id);
    if (job.placed()) {
      job.running().Warn(
          0, absl::StrCat(host, " cannot be a spare; 'ctl status ", spare.id(), "' says why"));
    }
  }
  TendSpares(job, now);
}

void Cluster::OnRecipes(const Lease* lease, const v1::StandbyRecipes& recipes) {
  const auto spares = lease == nullptr ? spares_.end() : spares_.find(lease->job_id);
  if (spares == spares_.end() || lease->machine_rank != 0) return;
  spares->second.recipes = recipes;
  for (const uint64_t id : spares->second.ids) WarmSpare(jobs_.at(id));
}

void Cluster::WarmSpare(const Job& spare) {
  const auto spares = spares_.find(spare.record().spec().spare().job_id());
  if (spares == spares_.end() || spares->second.recipes.ranks().empty() || !IsPrepared(spare)) {
    return;
  }
  *AddOrder(HostOf(spare), spare.attempt().id(), orders_).mutable_recipes() =
      spares->second.recipes;
}

void Cluster::DescribeSpares(uint64_t job_id, v1::JobStatus& status) const {
  const auto spares = spares_.find(job_id);
  if (spares == spares_.end()) return;
  for (const uint64_t id : spares->second.ids) {
    const Job& spare = jobs_.at(id);
    v1::SpareStatus& shown = *status.add_spares();
    if (!spare.placed()) continue;
    shown.set_host(HostOf(spare));
    shown.set_prepared(IsPrepared(spare));
    shown.set_standbys(spare.attempt().assignments(0).report().standbys().ready());
  }
}

}  // namespace muster
