#include "controller/monitoring/use_service.h"

#include "common/job_spec.h"

namespace muster {
namespace {

constexpr size_t kEndedJobsKept = 20;

}  // namespace

UseService::UseService(const Gate& gate, EventLoop& loop, Coordinator& coordinator)
    : coordinator_(coordinator) {
  gate.Route(rpc::kGetUse, Caller::USER, loop,
             [this](const Caller& caller, const auto& call, const v1::GetUseRequest& request) {
               coordinator_.FindJob(request.job(), caller.name(), [=, this](const auto& found) {
                 const absl::Status allowed =
                     found.ok() ? CheckOwner(caller, **found) : found.status();
                 allowed.ok() ? call.Reply(Describe(**found, request)) : call.Finish(allowed);
               });
             });
  coordinator.use_listener = std::bind_front(&UseService::OnUse, this);
  coordinator.AddJobListener(std::bind_front(&UseService::OnJobChanged, this));
}

UseHistory::GpuTotals UseService::SumGpus() const {
  UseHistory::GpuTotals totals;
  const auto& jobs = coordinator_.cluster().jobs();
  for (const auto& [id, attempt] : attempts_) {
    const auto job = jobs.find(id);
    if (job != jobs.end() && job->second.record().state() == v1::JobStatus::RUNNING) {
      attempt.history.AddTo(totals);
    }
  }
  return totals;
}

void UseService::OnUse(const std::string& host, const v1::Use& use) {
  const v1::JobRecord* job = coordinator_.cluster().JobOn(host, use.attempt_id());
  if (job == nullptr) return;
  const Lease& lease = coordinator_.cluster().hosts().at(host).leases.at(use.attempt_id());
  Attempt& attempt = attempts_[job->id()];
  if (attempt.number != job->attempts_size()) attempt = {.number = job->attempts_size()};
  attempt.history.Add(job->attempts().rbegin()->shares(static_cast<int>(lease.machine_rank)).host(),
                      use, coordinator_.Now());
}

void UseService::OnJobChanged(const v1::JobRecord& job) {
  if (!HasEnded(job.state()) || !attempts_.contains(job.id())) return;
  ended_.push_back(job.id());
  if (ended_.size() <= kEndedJobsKept) return;
  attempts_.erase(ended_.front());
  ended_.pop_front();
}

v1::JobUse UseService::Describe(const v1::JobRecord& job, const v1::GetUseRequest& request) const {
  const auto attempt = attempts_.find(job.id());
  const bool known = attempt != attempts_.end() && attempt->second.number == job.attempts_size();
  return known ? attempt->second.history.Describe(request.history_ranks()) : v1::JobUse();
}

}  // namespace muster
