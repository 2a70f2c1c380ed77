#include "controller/monitoring/usage_service.h"

#include "common/job/job_spec.h"

namespace muster {
namespace {

constexpr size_t kEndedJobsKept = 20;

}  // namespace

UsageService::UsageService(const Gate& gate, EventLoop& loop, Coordinator& coordinator)
    : coordinator_(coordinator) {
  gate.Route(rpc::kGetUse, Caller::USER, loop,
             [this](const Caller& caller, const auto& call, const v1::GetUseRequest& request) {
               coordinator_.FindOwnJob(request.job(), caller, [=, this](const auto& found) {
                 found.ok() ? call.Reply(Describe(**found, request)) : call.Finish(found.status());
               });
             });
  coordinator.usage_listener = std::bind_front(&UsageService::OnUsage, this);
  coordinator.AddJobListener(std::bind_front(&UsageService::OnJobChanged, this));
}

UsageHistory::GpuTotals UsageService::SumGpus() const {
  UsageHistory::GpuTotals totals;
  const auto& jobs = coordinator_.cluster().jobs();
  for (const auto& [id, attempt] : attempts_) {
    const auto job = jobs.find(id);
    if (job != jobs.end() && job->second.record().state() == v1::JobStatus::RUNNING) {
      attempt.history.AddTo(totals);
    }
  }
  return totals;
}

void UsageService::OnUsage(const std::string& host, const v1::Usage& usage) {
  const auto assigned = coordinator_.cluster().FindAssignment(host, usage.attempt_id());
  if (!assigned) return;
  Attempt& attempt = attempts_[assigned->job->id()];
  const int number = assigned->job->attempts_size();
  if (attempt.number != number) attempt = {.number = number};
  attempt.history.Add(*assigned->host, usage, coordinator_.Now());
}

void UsageService::OnJobChanged(const v1::JobRecord& job) {
  if (!HasEnded(job.state()) || !attempts_.contains(job.id())) return;
  ended_.push_back(job.id());
  if (ended_.size() <= kEndedJobsKept) return;
  attempts_.erase(ended_.front());
  ended_.pop_front();
}

v1::JobUse UsageService::Describe(const v1::JobRecord& job,
                                  const v1::GetUseRequest& request) const {
  const auto attempt = attempts_.find(job.id());
  const bool known = attempt != attempts_.end() && attempt->second.number == job.attempts_size();
  return known ? attempt->second.history.Describe(request.history_ranks()) : v1::JobUse();
}

}  // namespace muster
