#include "ctl/logs/log_sources.h"

#include <algorithm>
#include <set>

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/log_record.h"

namespace muster {
namespace {

using Layout = google::protobuf::RepeatedPtrField<v1::JobHost>;

uint32_t RankCount(const Layout& layout) {
  uint32_t count = 0;
  for (const v1::JobHost& host : layout) count += host.rank_count();
  return count;
}

bool IsChosen(const v1::JobHost& host, const LogQuery& query) {
  return query.hosts.empty() || std::ranges::count(query.hosts, host.name()) > 0;
}

void AddRanks(const v1::JobHost& host, uint32_t least, const LogQuery& query,
              std::vector<LogSource>& sources) {
  const uint32_t end = host.first_rank() + host.rank_count();
  for (uint32_t rank = std::max(host.first_rank(), least); rank < end; ++rank) {
    const auto holds_it = [&](const RankRange& range) {
      return range.first <= rank && rank <= range.second;
    };
    if (query.ranks.empty() || std::ranges::any_of(query.ranks, holds_it)) {
      sources.push_back({.id = static_cast<int32_t>(rank), .host = host.name()});
    }
  }
}

void AddServices(const v1::JobHost& host, const LogQuery& query, std::vector<LogSource>& sources) {
  const bool wants_all = query.services.empty() && query.ranks.empty() && !query.folder.empty();
  for (const v1::PlacedService& service : host.services()) {
    if (!wants_all && std::ranges::count(query.services, service.name()) == 0) continue;
    sources.push_back({.id = ServiceSource(service.index(), host.machine_rank()),
                       .host = host.name(),
                       .service = service.name()});
  }
}

absl::Status CheckServicesChosen(uint64_t job_id, const v1::AttemptStatus& attempt,
                                 const LogQuery& query) {
  std::set<std::string> names;
  for (const v1::JobHost& host : attempt.hosts()) {
    for (const v1::PlacedService& service : host.services()) names.insert(service.name());
  }
  for (const std::string& name : query.services) {
    if (names.contains(name)) continue;
    return Invalid("job ", job_id, " has no service ", Quoted(name), "; it has ",
                   names.empty() ? "none" : ListSome({names.begin(), names.end()}));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<LogSource> ChooseSources(const v1::AttemptStatus& attempt, const LogQuery& query) {
  std::vector<LogSource> sources;
  for (const v1::JobHost& host : attempt.hosts()) {
    if (!IsChosen(host, query)) continue;
    AddServices(host, query, sources);
    if (!query.services.empty() && query.ranks.empty()) continue;
    if (query.ranks.empty()) {
      sources.push_back({.id = HostSource(host.machine_rank()), .host = host.name()});
    }
    AddRanks(host, 0, query, sources);
  }
  const uint32_t ranks_now = RankCount(attempt.hosts());
  for (const v1::JobHost& host : attempt.widest_hosts()) {
    if (!query.services.empty() && query.ranks.empty()) break;
    if (IsChosen(host, query)) AddRanks(host, ranks_now, query, sources);
  }
  return sources;
}

absl::Status CheckHostsChosen(uint64_t job_id, const v1::AttemptStatus& attempt,
                              const LogQuery& query) {
  std::vector<std::string> names;
  for (const v1::JobHost& host : attempt.hosts()) names.push_back(host.name());
  for (const std::string& name : query.hosts) {
    if (std::ranges::find(names, name) != names.end()) continue;
    return Invalid("job ", job_id, " has no host ", Quoted(name), "; it has ", ListSome(names));
  }
  return CheckServicesChosen(job_id, attempt, query);
}

absl::Status CheckRanksChosen(uint64_t job_id, const v1::AttemptStatus& attempt,
                              const LogQuery& query, const std::vector<LogSource>& sources) {
  const uint32_t count = std::max(RankCount(attempt.hosts()), RankCount(attempt.widest_hosts()));
  for (const auto& [first, last] : query.ranks) {
    if (last < count) continue;
    return Invalid("job ", job_id, " has no rank ", last, "; it has ",
                   count == 1 ? "only rank 0" : absl::StrCat("0-", count - 1));
  }
  if (!sources.empty()) return absl::OkStatus();
  return Invalid("none of those ", query.ranks.empty() ? "services" : "ranks", " is on ",
                 ListSome(query.hosts));
}

}  // namespace muster
