#include <unistd.h>

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

#include "common/base/address.h"
#include "common/base/text.h"
#include "common/job/launcher.h"
#include "ctl/check/findings.h"
#include "ctl/client/client.h"
#include "ctl/commands/commands.h"
#include "ctl/commands/submission.h"

namespace muster {
namespace {

// Each host tries at most this many others, so that the work is linear in the cluster's size.
constexpr size_t kMostPeers = 32;

std::vector<std::string> PeersOf(size_t index, const std::vector<CheckedHost>& hosts) {
  std::set<std::string> peers;
  for (size_t step = 1; step < std::min(hosts.size(), kMostPeers + 1); ++step) {
    const v1::HostStatus& peer = hosts[(index + step) % hosts.size()].status;
    if (peer.connected() && !IsLoopback(peer.address())) peers.insert(peer.address());
  }
  return {peers.begin(), peers.end()};
}

bool GpusAreFree(const v1::JobHost& host, const v1::HostStatus& status) {
  return std::ranges::all_of(status.gpus(), [&](const v1::HostStatus::Gpu& gpu) {
    return gpu.free() || std::ranges::count(host.gpu_ids(), gpu.id()) == 0;
  });
}

// With a job, `hosts` are in the order of its assignments.
absl::Status ProbeHosts(Client& client, const v1::PreviewReply& job,
                        std::vector<CheckedHost>& hosts) {
  std::vector<v1::JobSpec> probes;
  std::vector<size_t> probed;
  for (size_t i = 0; i < hosts.size(); ++i) {
    if (!hosts[i].status.reason().empty()) continue;
    probes.push_back(HostProbe(hosts[i].status.name(), PeersOf(i, hosts)));
    if (!job.assignments().empty()) {
      const v1::Assignment& assignment = job.assignments(static_cast<int>(i));
      probes.push_back(JobProbe(assignment, GpusAreFree(assignment.host(), hosts[i].status)));
    }
    probed.resize(probes.size(), i);
  }
  ASSIGN_OR_RETURN(const std::vector<ProbeResult> results, RunProbes(client, probes));
  for (size_t i = 0; i < results.size(); ++i) {
    ProbeResult& merged = hosts[probed[i]].probe;
    for (const auto& [name, value] : results[i].facts) merged.facts[name] = value;
    if (merged.failure.empty()) merged.failure = results[i].failure;
  }
  return absl::OkStatus();
}

// Returns the line to print about it, or adds a failure.
absl::StatusOr<std::string> TryAllReduce(Client& client, const v1::JobSpec& spec,
                                         CheckedHost& first, Findings& findings) {
  const std::string framework = LauncherOf(spec).framework;
  if (!findings.failures.empty()) return "not tried, because of the failures";
  if (!absl::StrContains(first.probe.facts["frameworks"], framework)) {
    return absl::StrCat("not tried, as the job's Python has no ", framework);
  }
  ASSIGN_OR_RETURN(std::vector<ProbeResult> results, RunProbes(client, {AllReduceProbe(spec)}));
  if (results[0].failure.empty()) return results[0].facts["all_reduce"];
  if (results[0].failure == kNoRoom) return absl::StrCat("not tried, as ", kNoRoom);
  findings.failures.push_back("all-reduce: " + results[0].failure);
  return "failed";
}

void PrintLines(const std::vector<std::string>& lines, Style style, absl::string_view mark) {
  for (const std::string& line : lines) {
    Print(absl::StrCat(Painter(STDOUT_FILENO)(style, mark), " ",
                       absl::StrReplaceAll(line, {{"\n", "\n    "}}), "\n"));
  }
}

}  // namespace

ExitStatus CheckCommand(Flags& flags, const Arguments& arguments) {
  Submission submission;
  if (const auto exit_code = submission.Parse(flags, arguments, /*file_is_optional=*/true)) {
    return *exit_code;
  }
  v1::JobSpec spec;
  if (submission.has_job()) {
    ASSIGN_OR_RETURN(spec, submission.Load());
  }
  ASSIGN_OR_RETURN(Client client, Client::Open());
  v1::PreviewReply job;
  if (submission.has_job()) {
    RETURN_IF_ERROR(submission.Upload(client, spec));
    ASSIGN_OR_RETURN(job, client.Call(rpc::kPreview, spec));
  }
  ASSIGN_OR_RETURN(const v1::HostList all, client.Call(rpc::kListHosts, v1::ListHostsRequest()));
  std::vector<CheckedHost> hosts;
  for (const v1::Assignment& assignment : job.assignments()) {
    const auto host =
        std::ranges::find(all.hosts(), assignment.host().name(), &v1::HostStatus::name);
    if (host == all.hosts().end()) {
      return Refused(assignment.host().name(), " has just been removed");
    }
    hosts.push_back({.status = *host});
  }
  if (!submission.has_job()) {
    for (const v1::HostStatus& host : all.hosts()) hosts.push_back({.status = host});
  }
  if (hosts.empty()) return Refused("no host has joined the cluster; start muster-agent on one");

  RETURN_IF_ERROR(ProbeHosts(client, job, hosts));
  Findings findings = Judge(hosts, submission.has_job());
  PrintTable(findings.table);
  if (submission.has_job()) {
    ASSIGN_OR_RETURN(const std::string outcome, TryAllReduce(client, spec, hosts[0], findings));
    Print(absl::StrCat("\nall-reduce: ", outcome, "\n"));
  }
  Print("\n");
  PrintLines(findings.warnings, Style::kYellow, "?");
  PrintLines(findings.failures, Style::kRed, "!");
  Print(absl::StrCat(Count(findings.failures.size(), "failure"), ", ",
                     Count(findings.warnings.size(), "warning"), "\n"));
  return findings.failures.empty() ? 0 : 1;
}

}  // namespace muster
