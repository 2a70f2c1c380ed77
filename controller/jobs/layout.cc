#include "controller/jobs/layout.h"

#include <algorithm>
#include <string>
#include <utility>

#include "google/protobuf/util/field_mask_util.h"

#include "common/base/address.h"
#include "common/job/job_spec.h"
#include "common/job/launcher.h"

namespace muster {
namespace {

// An agent beside the controller is seen at a loopback address, which is no use to other machines.
// They reach it where they reach the controller. Empty if the job is all on that one machine.
std::string ControllerAddress(const std::vector<v1::JobHost>& placed, const Hosts& hosts) {
  for (const v1::JobHost& host : placed) {
    const v1::HostInfo& info = hosts.at(host.name()).info;
    if (!IsLoopback(info.address()) && !IsLoopback(info.controller_address())) {
      return info.controller_address();
    }
  }
  return "";
}

// Returns "" for more than a variable can hold, as Linux limits one to 128 KiB.
std::string HostNames(const v1::AttemptRecord& attempt) {
  constexpr size_t kMostBytes = size_t{120} << 10;
  std::string names;
  for (const v1::AssignmentRecord& assignment : attempt.assignments()) {
    absl::StrAppend(&names, names.empty() ? "" : ",", assignment.host().name());
    if (names.size() > kMostBytes) return "";
  }
  return names;
}

}  // namespace

v1::AttemptRecord LayOut(const v1::JobSpec& spec, std::vector<v1::JobHost> placed,
                         const Hosts& hosts) {
  const std::string controller = ControllerAddress(placed, hosts);
  v1::AttemptRecord attempt;
  for (v1::JobHost& host : placed) {
    const int machine_rank = attempt.assignments_size();
    const v1::HostInfo& info = hosts.at(host.name()).info;
    const std::string& address = info.address();
    host.set_address(IsLoopback(address) && !controller.empty() ? controller : address);
    host.set_machine_rank(machine_rank);
    host.set_first_rank(WorldSize(attempt));
    const uint32_t workers = DemandOn(spec, machine_rank, host.gpu_ids_size()).workers;
    host.set_rank_count(LauncherOf(spec).one_process_per_host ? 1 : workers);
    v1::AssignmentRecord& assignment = *attempt.add_assignments();
    *assignment.mutable_host() = std::move(host);
    assignment.set_workers(workers);
    assignment.set_vendor(info.vendor());
  }
  attempt.set_master_addr(spec.master_addr().empty() ? attempt.assignments(0).host().address()
                                                     : spec.master_addr());
  return attempt;
}

v1::Assignment AssignmentFor(const v1::JobRecord& job, int machine_rank) {
  const v1::AttemptRecord& attempt = *job.attempts().rbegin();
  v1::Assignment assignment;
  assignment.set_job_id(job.id());
  assignment.set_attempt_number(job.attempts_size());
  assignment.set_user(job.user());
  *assignment.mutable_host() = attempt.assignments(machine_rank).host();
  assignment.set_host_count(attempt.assignments_size());
  assignment.set_world_size(WorldSize(attempt));
  assignment.set_master_addr(attempt.master_addr());
  assignment.set_master_port(attempt.master_port());

  // Field by field, because copying the list of hosts for each host would take quadratic time.
  const v1::JobSpec& spec = job.spec();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::JobSpec::GetReflection()->ListFields(spec, &fields);
  google::protobuf::FieldMask all_but_hosts;
  for (const auto* field : fields) {
    if (field->number() != v1::JobSpec::kHostsFieldNumber) all_but_hosts.add_paths(field->name());
  }
  google::protobuf::util::FieldMaskUtil::MergeMessageTo(spec, all_but_hosts, {},
                                                        assignment.mutable_spec());
  assignment.mutable_spec()->set_ranks_per_host(attempt.assignments(machine_rank).workers());
  assignment.set_vendor(attempt.assignments(machine_rank).vendor());
  assignment.set_host_names(HostNames(attempt));
  if (LauncherOf(spec).needs_peers) {
    for (const v1::AssignmentRecord& peer : attempt.assignments()) {
      *assignment.add_peers() = peer.host();
    }
  }
  return assignment;
}

uint32_t WorldSize(const v1::AttemptRecord& attempt) {
  if (attempt.assignments().empty()) return 0;
  const v1::JobHost& last = attempt.assignments().rbegin()->host();
  return last.first_rank() + last.rank_count();
}

bool SpeaksOnlyOf(const v1::JobHost& host, const v1::Inspection& inspection) {
  return std::ranges::all_of(inspection.ranks(), [&](const v1::RankView& view) {
    return view.rank() >= host.first_rank() && view.rank() - host.first_rank() < host.rank_count();
  });
}

}  // namespace muster
