#include "controller/service/stack_service.h"

#include "common/base/random.h"
#include "common/base/status.h"
#include "common/base/text.h"
#include "controller/blame/stacks.h"
#include "controller/hosts/host.h"
#include "controller/jobs/layout.h"

namespace muster {
namespace {

absl::Status CheckRunning(const Coordinator::JobResult& found) {
  RETURN_IF_ERROR(found.status());
  const v1::JobRecord& job = **found;
  if (job.state() == v1::JobStatus::RUNNING) return absl::OkStatus();
  return Refused("job ", job.id(), " is not running; it is ",
                 v1::JobStatus::State_Name(job.state()));
}

}  // namespace

StackService::StackService(const Gate& gate, EventLoop& loop, Coordinator& coordinator)
    : loop_(loop), coordinator_(coordinator) {
  gate.Route(rpc::kGetStacks, Caller::USER, loop,
             [this](const Caller& caller, const Call& call, const v1::JobRef& ref) {
               coordinator_.FindOwnJob(ref, caller, [=, this](const auto& found) {
                 const absl::Status allowed = CheckRunning(found);
                 allowed.ok() ? Ask(call, **found) : call.Finish(allowed);
               });
             });
  coordinator.inspection_listener = std::bind_front(&StackService::OnAnswer, this);
}

void StackService::Ask(const Call& call, const v1::JobRecord& job) {
  const std::string id = RandomHex(8);
  Request& request =
      requests_
          .emplace(id, Request{.call = call, .job_id = job.id(), .workdir = job.spec().workdir()})
          .first->second;
  const v1::AttemptRecord& attempt = *job.attempts().rbegin();
  v1::ControllerMessage message;
  message.mutable_order()->set_attempt_id(attempt.id());
  message.mutable_order()->mutable_inspect()->set_request_id(id);
  message.mutable_order()->mutable_inspect()->set_stacks(true);
  for (const v1::AssignmentRecord& assignment : attempt.assignments()) {
    if (IsFinished(assignment)) continue;
    const auto session = coordinator_.sessions().find(assignment.host().name());
    if (session == coordinator_.sessions().end()) {
      request.unreached.push_back(assignment.host().name());
    } else {
      request.awaited[assignment.host().name()] = assignment.host();
      session->second.stream.Write(message);
    }
  }
  request.deadline = std::make_unique<Event>(loop_, [this, id] { Reply(id); });
  request.deadline->After(request.awaited.empty() ? absl::ZeroDuration() : kStacksPatience);
}

void StackService::OnAnswer(const std::string& host, const v1::Inspection& inspection) {
  const auto found = requests_.find(inspection.request_id());
  if (found == requests_.end()) return;
  Request& request = found->second;
  const auto asked = request.awaited.extract(host);
  if (asked && SpeaksOnlyOf(asked.mapped(), inspection)) {
    request.views.insert(request.views.end(), inspection.ranks().begin(), inspection.ranks().end());
  }
  if (request.awaited.empty()) Reply(inspection.request_id());
}

void StackService::Reply(const std::string& request_id) {
  Request request = std::move(requests_.extract(request_id).mapped());
  v1::Stacks stacks = GroupStacks(std::move(request.views), request.workdir);
  stacks.set_job_id(request.job_id);
  for (const auto& [name, asked] : request.awaited) request.unreached.push_back(name);
  if (!request.unreached.empty()) stacks.add_notes("No answer from " + ListSome(request.unreached));
  request.call.Reply(stacks);
}

}  // namespace muster
