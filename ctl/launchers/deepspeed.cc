// The deepspeed launcher.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "common/base/status.h"
#include "common/base/text.h"
#include "common/job/job_spec.h"
#include "ctl/hosts/hostfile.h"
#include "ctl/launchers/adapter.h"
#include "ctl/launchers/deepspeed_env_files.sh.h"
#include "ctl/launchers/deepspeed_prepare.sh.h"
#include "ctl/launchers/key_filler.h"

namespace muster {
namespace {

using enum Meaning;
using HostList = std::vector<v1::HostRequest>;

constexpr auto kFlags = std::to_array<LauncherFlag>({
    {"--master_port", kPort},
    {"--master_addr", kReplaced},
    {"--node_rank", kReplaced},
    {"--launcher --launcher_args --ssh_port --log_level", kIgnored},
    {"--no_ssh --no_ssh_check --quiet -q", kIgnored, kSwitch},
    {"--enable_each_rank_log", kLogging},
    {"--autotuning --min_elastic_nodes --max_elastic_nodes --bind_core_list --venv_script",
     kRefused},
    {"--elastic_training --bind_cores_to_rank --save_pid", kRefused, kSwitch},
    {"--hostfile -H", kOwn},
    {"--include -i", kOwn},
    {"--exclude -e", kOwn},
    {"--num_nodes", kOwn},
    {"--num_gpus --num_accelerators", kOwn},
    {"--force_multi", kOwn, kSwitch},
    {"--module", kOwn, kSwitch},
    {"--no_python", kOwn, kSwitch},
    {"--no_local_rank", kOwn, kSwitch},
});

// A variable may stand for a whole filter, for a host, or for a host's GPUs.
absl::StatusOr<std::string> WithVariables(const std::string& flag, const Word& filter,
                                          const v1::JobSpec& spec) {
  if (filter.literal) return filter.text;
  std::string text;
  for (size_t start = 0; start < filter.text.size();) {
    const size_t end = std::min(filter.text.find_first_of("@:", start), filter.text.size());
    const std::string part = filter.text.substr(start, end - start);
    const std::optional<std::string> known =
        KnownValue({.text = part, .literal = !absl::StrContains(part, '$')}, spec);
    if (!known) return Invalid(flag, " has ", Quoted(part), "; write it out, or set it in 'env'");
    absl::StrAppend(&text, *known, filter.text.substr(end, 1));
    start = end + 1;
  }
  return text;
}

// Reads "a@b:0,2".
HostList ParseFilter(const std::string& filter) {
  HostList hosts;
  for (const absl::string_view entry : absl::StrSplit(filter, '@', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(entry, absl::MaxSplits(':', 1));
    hosts.emplace_back().set_name(parts.first);
    for (const std::string& id : SplitList(parts.second)) {
      hosts.back().mutable_gpus()->mutable_ids()->add_ids(id);
    }
  }
  return hosts;
}

// The hosts keep the hostfile's order.
absl::StatusOr<HostList> Filter(const HostList& hosts, const HostList& filter, bool include) {
  for (const v1::HostRequest& entry : filter) {
    if (std::ranges::count(hosts, entry.name(), &v1::HostRequest::name) == 0) {
      return Invalid(Quoted(entry.name()), " is in ", include ? "--include" : "--exclude",
                     " but is not one of the hosts");
    }
    if (!include && entry.has_gpus()) {
      return CannotHonour("--exclude of single GPUs (use --include)");
    }
  }
  HostList kept;
  for (const v1::HostRequest& host : hosts) {
    const auto entry = std::ranges::find(filter, host.name(), &v1::HostRequest::name);
    if ((entry != filter.end()) != include) continue;
    kept.push_back(include && entry->has_gpus() ? *entry : host);
  }
  return kept;
}

absl::Status ApplyHosts(ParsedFlags& flags, JobDraft& draft) {
  // This comes first, since it holds for a script's line whose hostfile cannot be read here.
  const Word count = flags.own["--num_nodes"];
  const bool has_count = !count.text.empty() && count.text != "-1";
  if (has_count) RETURN_IF_ERROR(ApplyMeaning("--num_nodes", count, kHostCount, draft));
  HostList hosts;
  if (flags.own.contains("--hostfile")) {
    const std::optional<std::string> path = LocalPath(flags.own["--hostfile"], draft);
    if (!path) return Invalid("the path after --hostfile must be written out");
    ASSIGN_OR_RETURN(hosts, ReadHostfile(*path));
  }
  for (const std::string flag : {"--include", "--exclude"}) {
    if (!flags.own.contains(flag)) continue;
    ASSIGN_OR_RETURN(const std::string text, WithVariables(flag, flags.own[flag], draft.spec));
    const HostList filter = ParseFilter(text);
    ASSIGN_OR_RETURN(hosts, Filter(hosts.empty() ? filter : hosts, filter, flag == "--include"));
    if (hosts.empty()) return Invalid(flag, " leaves no host");
  }
  if (has_count) {
    // With --num_nodes N, DeepSpeed uses the first N hosts of the hostfile.
    const std::string known = KnownValue(count, draft.spec).value_or("");
    hosts.resize(std::min(hosts.size(), ParseNumber(known, 1, kMaxHosts).value_or(kMaxHosts)));
  }
  if (hosts.size() == 1 && hosts[0].name() == "localhost") {
    draft.spec.set_slots(hosts[0].slots());
    RETURN_IF_ERROR(FillHostCount("localhost", 1, draft.spec));
    if (!hosts[0].has_gpus()) return absl::OkStatus();
    return FillGpuIds("--include", absl::StrJoin(hosts[0].gpus().ids().ids(), ","), draft.spec);
  }
  return hosts.empty() ? absl::OkStatus()
                       : FillHosts("the line's list of hosts", hosts, draft.spec);
}

absl::StatusOr<Replacement> Replace(const Invocation& line, JobDraft& draft) {
  ASSIGN_OR_RETURN(ParsedFlags flags,
                   ApplyFlags(line.words, kFlags, /*forward_unknown=*/false, draft));
  RETURN_IF_ERROR(ApplyHosts(flags, draft));
  if (const Word& count = flags.own["--num_gpus"]; !count.text.empty() && count.text != "-1") {
    RETURN_IF_ERROR(ApplyMeaning("--num_gpus", count, kRanksPerHost, draft));
    // With --num_gpus N, DeepSpeed's workers see only N GPUs.
    draft.spec.set_slots(draft.spec.ranks_per_host());
  }
  const bool would_use_ssh = HostCount(draft.spec) > 1 || flags.own.contains("--force_multi");
  Replacement replacement{
      .prepare = absl::StrCat(would_use_ssh ? kDeepspeedEnvFilesSh : "", kDeepspeedPrepareSh)};
  const bool passes_rank = !flags.own.contains("--no_local_rank");
  RETURN_IF_ERROR(RunScript(flags, passes_rank ? "--local_rank=$LOCAL_RANK" : "", replacement));
  return replacement;
}

}  // namespace

Adapter DeepSpeedAdapter() {
  return {.name = "deepspeed",
          .programs = "deepspeed ds",
          .modules = "deepspeed.launcher.runner",
          .replace = Replace};
}

}  // namespace muster
