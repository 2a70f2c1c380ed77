#include "ctl/scripts/sbatch_counts.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/host_ranges.h"
#include "common/job/job_spec.h"
#include "common/os/files.h"
#include "ctl/hosts/hostfile.h"
#include "ctl/launchers/key_filler.h"

namespace muster {
namespace {

constexpr uint64_t kMostInAll = uint64_t{kMaxHosts} * kMaxRanksPerHost;

using Number = absl::StatusOr<uint64_t>;

Number ParseTasks(const std::string& text) { return ParseNumber(text, 1, kMostInAll); }

// Of a range such as 2-4, the job gets the least.
Number ParseNodes(const std::string& text) {
  const std::vector<absl::string_view> ends = absl::StrSplit(text, absl::MaxSplits('-', 1));
  ASSIGN_OR_RETURN(const uint64_t least, ParseNumber(ends.front(), 1, kMaxHosts));
  RETURN_IF_ERROR(ParseNumber(ends.back(), least, UINT32_MAX).status());
  return least;
}

// Reads 8, a100:8, or a100:4,v100:4.
Number ParseGpus(const std::string& text) {
  uint64_t total = 0;
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    ASSIGN_OR_RETURN(const uint64_t count,
                     ParseNumber(item.substr(item.rfind(':') + 1), 0, kMostInAll));
    total += count;
  }
  return std::min(total, kMostInAll);
}

// Of a list such as gpu:a100:8,gpumem:20g, returns the parts of each item that asks for GPUs.
std::vector<std::vector<std::string>> GpuItems(const std::string& gres) {
  std::vector<std::vector<std::string>> items;
  for (const absl::string_view item : absl::StrSplit(gres, ',')) {
    std::vector<std::string> parts = absl::StrSplit(item, absl::ByAnyChar(":=/"));
    if (parts.size() > 1 && parts[0] == "gres") parts.erase(parts.begin());
    if (parts[0] == "gpu") items.push_back(std::move(parts));
  }
  return items;
}

// A missing count is 1.
Number ParseGres(const std::string& text) {
  uint64_t total = 0;
  for (const std::vector<std::string>& parts : GpuItems(text)) {
    const Number count = ParseNumber(parts.back(), 0, kMaxRanksPerHost);
    // A type has a digit in it or is in lower case, unlike N or NUM_GPUS.
    const bool is_type =
        parts.size() == 2 && !IsPlaceholder(parts[1]) &&
        parts[1].find_first_not_of("0123456789-") != std::string::npos &&
        parts[1].find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") != std::string::npos;
    if (!count.ok() && parts.size() > 1 && !is_type) return count.status();
    total += count.value_or(1);
  }
  return total;
}

struct GpuVariable {
  const char* option;
  const char* name;
  std::string value;
};

std::vector<GpuVariable> GpuVariablesOf(const v1::JobSpec& spec, uint64_t tasks) {
  if (!spec.gpus().has_count() && !spec.gpus().has_ids()) return {};
  const uint64_t gpus = DemandOn(spec, 0, 0).gpus;
  return {{.option = "gpus", .name = "SLURM_GPUS", .value = absl::StrCat(gpus * HostCount(spec))},
          {.option = "gpus-per-node", .name = "SLURM_GPUS_PER_NODE", .value = absl::StrCat(gpus)},
          {.option = "gpus-per-task",
           .name = "SLURM_GPUS_PER_TASK",
           .value = absl::StrCat(gpus / std::max<uint64_t>(tasks, 1))}};
}

// A count that the script may give.
struct Given {
  const SbatchOption* option = nullptr;
  std::optional<uint64_t> count;
};

class Counts {
 public:
  Counts(SbatchOptions& options, JobDraft& draft)
      : options_(options),
        draft_(draft),
        spec_(draft.spec),
        own_hosts_(HasHosts(draft.spec)),
        own_gpus_(draft.spec.has_gpus()),
        own_ranks_(draft.spec.ranks_per_host() > 0) {}

  absl::Status Apply(bool starts_tasks) {
    RETURN_IF_ERROR(ReadAll());
    RETURN_IF_ERROR(FillHostsKey());
    ASSIGN_OR_RETURN(std::optional<uint64_t> gpus, GpusOfAHost());
    ASSIGN_OR_RETURN(std::optional<uint64_t> tasks, TasksOfAHost(gpus));
    // Several tasks a host are the ranks, so the job's own count of ranks replaces theirs.
    const bool unreadable =
        !tasks && (tasks_.option != nullptr || tasks_per_node_.option != nullptr);
    if (own_ranks_ && (tasks > 1 || unreadable)) {
      tasks = spec_.ranks_per_host();
    }
    if (!gpus && gpus_per_task_.count) gpus = *gpus_per_task_.count * tasks.value_or(1);
    if (!gpus && tasks && tasks_per_gpu_.count) gpus = (*tasks - 1) / *tasks_per_gpu_.count + 1;
    if (gpus && !own_gpus_) spec_.mutable_gpus()->set_count(std::min(*gpus, kMostInAll));
    if (tasks) FillTasks(*tasks, starts_tasks);
    AddGpuVariables(tasks.value_or(1));
    return absl::OkStatus();
  }

 private:
  // A value that cannot be read is no fault if the job's own key overrides it.
  absl::Status Read(const char* name, Number (*parse)(const std::string&), const char* key,
                    bool overridden, Given& given) {
    given.option = options_.Take(name);
    if (given.option == nullptr) return absl::OkStatus();
    const Number count = parse(given.option->value);
    if (count.ok()) given.count = *count;
    return count.ok() || overridden ? absl::OkStatus()
                                    : BadValue(*given.option, count.status().message(), key);
  }

  absl::Status ReadAll() {
    RETURN_IF_ERROR(Read("nodes", ParseNodes, "hosts", own_hosts_, nodes_));
    for (const auto& [name, given] :
         {std::pair("ntasks", &tasks_), std::pair("ntasks-per-node", &tasks_per_node_),
          std::pair("ntasks-per-gpu", &tasks_per_gpu_)}) {
      // A template that leaves --nodes open often leaves the total open with it.
      const bool follows_hosts = given == &tasks_ && nodes_.option != nullptr && !nodes_.count;
      RETURN_IF_ERROR(
          Read(name, ParseTasks, "ranks_per_host", own_ranks_ || follows_hosts, *given));
    }
    RETURN_IF_ERROR(Read("gpus", ParseGpus, "gpus", own_gpus_, gpus_));
    RETURN_IF_ERROR(Read("gpus-per-task", ParseGpus, "gpus", own_gpus_, gpus_per_task_));
    RETURN_IF_ERROR(Read("gpus-per-node", ParseGpus, "gpus", own_gpus_, gpus_per_node_));
    const SbatchOption* gres = options_.Find("gres");
    const bool names_gpus = gres != nullptr && !GpuItems(gres->value).empty();
    if (!names_gpus || gpus_per_node_.option != nullptr) return absl::OkStatus();
    return Read("gres", ParseGres, "gpus", own_gpus_, gpus_per_node_);
  }

  absl::StatusOr<std::vector<std::string>> ReadNames(const SbatchOption& list) const {
    if (list.name == "nodelist" && !absl::StrContains(list.value, '/')) {
      return ExpandHosts(list.value);
    }
    ASSIGN_OR_RETURN(const std::vector<v1::HostRequest> hosts,
                     ReadHostfile(AbsolutePath(list.value, draft_.folder)));
    std::vector<std::string> names;
    names.reserve(hosts.size());
    for (const v1::HostRequest& host : hosts) names.push_back(host.name());
    return names;
  }

  absl::Status FillHostsKey() {
    const auto enough = [](const Given& total, const Given& each) {
      const bool known = total.count > 0 && each.count > 0;
      return known ? std::optional((*total.count - 1) / *each.count + 1) : std::nullopt;
    };
    if (!nodes_.count) nodes_.count = enough(tasks_, tasks_per_node_);
    if (!nodes_.count) nodes_.count = enough(gpus_, gpus_per_node_);
    const SbatchOption* list = options_.Take("nodelist");
    if (const SbatchOption* file = options_.Take("nodefile")) list = file;
    if (list != nullptr && !list->value.empty()) {
      const absl::StatusOr<std::vector<std::string>> names = ReadNames(*list);
      if (!own_hosts_) return FillNames(*list, names);
      if (!nodes_.count && names.ok() && !names->empty()) nodes_.count = names->size();
    }
    if (nodes_.count && !own_hosts_) spec_.set_host_count(*nodes_.count);
    return absl::OkStatus();
  }

  absl::Status FillNames(const SbatchOption& list,
                         const absl::StatusOr<std::vector<std::string>>& names) {
    if (!names.ok()) return BadValue(list, names.status().message(), "hosts");
    std::set<std::string> seen;
    for (const std::string& name : *names) {
      if (seen.size() < nodes_.count.value_or(kMaxHosts) && seen.insert(name).second) {
        spec_.add_hosts()->set_name(name);
      }
    }
    if (seen.size() >= nodes_.count.value_or(0)) return absl::OkStatus();
    return BadValue(
        list,
        absl::StrCat("it names ", seen.size(), " of the job's ", nodes_.count.value_or(0),
                     " hosts, and Muster needs all of them named or none"),
        "hosts");
  }

  // Returns one host's share of a total.
  absl::StatusOr<std::optional<uint64_t>> Share(const Given& total, const char* key,
                                                bool overridden) const {
    const uint64_t hosts = nodes_.count.value_or(HostCount(spec_));
    if (total.count && *total.count % hosts == 0) return *total.count / hosts;
    // With no --nodes, the script was written for one host, and the job asks for more like it.
    if (total.count && !nodes_.count && *total.count < hosts) return total.count;
    if (!total.count || overridden) return std::nullopt;
    return BadValue(*total.option, "it cannot be shared evenly by " + Count(hosts, "host"), key);
  }

  absl::StatusOr<std::optional<uint64_t>> GpusOfAHost() const {
    if (gpus_per_node_.count) return gpus_per_node_.count;
    return Share(gpus_, "gpus", own_gpus_);
  }

  absl::StatusOr<std::optional<uint64_t>> TasksOfAHost(std::optional<uint64_t> gpus) const {
    // As in sbatch, --ntasks comes first, and --ntasks-per-node is then only the most.
    if (tasks_.count) return Share(tasks_, "ranks_per_host", own_ranks_);
    if (tasks_per_gpu_.count && gpus && *gpus > 0) return *tasks_per_gpu_.count * *gpus;
    return tasks_per_node_.count;
  }

  void FillTasks(uint64_t tasks, bool starts_tasks) {
    const auto count = static_cast<uint32_t>(std::min(tasks, kMostInAll));
    spec_.mutable_launch()->set_tasks_per_host(count);
    // One task a host usually starts a launcher. More tasks than GPUs, in a script that starts no
    // tasks, are a way to ask for CPUs.
    const bool asks_for_cpus =
        !starts_tasks && spec_.gpus().count() > 0 && count > spec_.gpus().count();
    if (count > 1 && !own_ranks_ && !asks_for_cpus) spec_.set_ranks_per_host(count);
  }

  // These follow the job's own count of GPUs, where that overrides the script's.
  void AddGpuVariables(uint64_t tasks) {
    for (const GpuVariable& variable : GpuVariablesOf(spec_, tasks)) {
      if (options_.Find(variable.option) == nullptr) continue;
      AddSlurmVariable(variable.name, variable.value, spec_);
    }
  }

  SbatchOptions& options_;
  const JobDraft& draft_;
  v1::JobSpec& spec_;
  // The job's own keys give these.
  const bool own_hosts_;
  const bool own_gpus_;
  const bool own_ranks_;

  Given nodes_;
  Given tasks_;
  Given tasks_per_node_;
  Given tasks_per_gpu_;
  Given gpus_;
  Given gpus_per_node_;
  Given gpus_per_task_;
};

}  // namespace

absl::Status ApplySbatchCounts(SbatchOptions& options, bool starts_tasks, JobDraft& draft) {
  return Counts(options, draft).Apply(starts_tasks);
}

void FollowNewCounts(const v1::JobSpec& earlier, v1::JobSpec& spec) {
  const uint32_t tasks = earlier.launch().tasks_per_host();
  // The lines had made srun's tasks the ranks.
  if (tasks > 1 && tasks == earlier.ranks_per_host() && spec.ranks_per_host() > 0) {
    spec.mutable_launch()->set_tasks_per_host(spec.ranks_per_host());
  }
  const std::vector<GpuVariable> before = GpuVariablesOf(earlier, tasks);
  const std::vector<GpuVariable> now = GpuVariablesOf(spec, spec.launch().tasks_per_host());
  for (size_t i = 0; i < std::min(before.size(), now.size()); ++i) {
    for (v1::Variable& variable : *spec.mutable_env()) {
      if (variable.name() == before[i].name && variable.value() == before[i].value) {
        variable.set_value(now[i].value);
      }
    }
  }
}

}  // namespace muster
