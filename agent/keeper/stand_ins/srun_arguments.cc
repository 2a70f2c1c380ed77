#include "agent/keeper/stand_ins/srun_arguments.h"

#include <array>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "agent/keeper/stand_ins/flag_scanner.h"
#include "common/base/status.h"
#include "common/base/text.h"

namespace muster {
namespace {

constexpr uint32_t kLargestNumber = 1 << 20;
constexpr KnownFlag::Value kValue = KnownFlag::kRequired;
constexpr KnownFlag::Value kMaybeValue = KnownFlag::kOptional;

constexpr auto kFlags = std::to_array<KnownFlag>({
    // These are honoured.
    {"chdir", 'D', kValue},
    {"cpus-per-task", 'c', kValue},
    {"distribution", 'm', kValue},
    {"error", 'e', kValue},
    {"exclude", 'x', kValue},
    {"export", 0, kValue},
    {"gpu-bind", 0, kValue},
    {"gpus-per-task", 0, kValue},
    {"input", 'i', kValue},
    {"job-name", 'J', kValue},
    {"kill-on-bad-exit", 'K', kMaybeValue},
    {"label", 'l'},
    {"nodefile", 'F', kValue},
    {"nodelist", 'w', kValue},
    {"nodes", 'N', kValue},
    {"ntasks", 'n', kValue},
    {"ntasks-per-node", 0, kValue},
    {"open-mode", 0, kValue},
    {"output", 'o', kValue},
    {"propagate", 0, kMaybeValue},
    {"relative", 'r', kValue},
    {"tasks-per-node", 0, kValue},
    {"version", 'V'},
    {"wait", 'W', kValue},

    // These choose or share out resources, which the job already has.
    {"account", 'A', kValue},
    {"comment", 0, kValue},
    {"constraint", 'C', kValue},
    {"contiguous"},
    {"cores-per-socket", 0, kValue},
    {"cpus-per-gpu", 0, kValue},
    {"exact"},
    {"exclusive", 0, kMaybeValue},
    {"gpus", 'G', kValue},
    {"gpus-per-node", 0, kValue},
    {"gpus-per-socket", 0, kValue},
    {"gres", 0, kValue},
    {"gres-flags", 0, kValue},
    {"immediate", 'I', kMaybeValue},
    {"jobid", 0, kValue},
    {"licenses", 'L', kValue},
    {"mail-type", 0, kValue},
    {"mail-user", 0, kValue},
    {"mem", 0, kValue},
    {"mem-per-cpu", 0, kValue},
    {"mem-per-gpu", 0, kValue},
    {"mincpus", 0, kValue},
    {"network", 0, kValue},
    {"nice", 0, kMaybeValue},
    {"no-kill", 'k', kMaybeValue},
    {"ntasks-per-core", 0, kValue},
    {"ntasks-per-socket", 0, kValue},
    {"overcommit", 'O'},
    {"overlap"},
    {"oversubscribe", 's'},
    {"partition", 'p', kValue},
    {"priority", 0, kValue},
    {"qos", 'q', kValue},
    {"reservation", 0, kValue},
    {"sockets-per-node", 0, kValue},
    {"switches", 0, kValue},
    {"threads-per-core", 0, kValue},
    {"time", 't', kValue},
    {"time-min", 0, kValue},
    {"tmp", 0, kValue},
    {"wckey", 0, kValue},
    {"whole"},
    // Only one site's Slurm has this, but OpenMMLab's and InternVL's recipes all pass it.
    {"quotatype", 0, kValue},

    // These tune Slurm, and change nothing that a task computes.
    {"accel-bind", 0, kValue},
    {"cpu-bind", 0, kValue},
    {"cpu-freq", 0, kValue},
    {"disable-status", 'X'},
    {"gpu-freq", 0, kValue},
    {"hint", 0, kValue},
    {"mem-bind", 0, kValue},
    {"mpi", 0, kValue},
    {"quiet", 'Q'},
    {"quit-on-interrupt"},
    {"slurmd-debug", 0, kValue},
    {"unbuffered", 'u'},
    {"verbose", 'v'},
});

absl::StatusOr<uint32_t> Number(absl::string_view text, uint32_t least = 1) {
  ASSIGN_OR_RETURN(const uint64_t number, ParseNumber(text, least, kLargestNumber));
  return static_cast<uint32_t>(number);
}

absl::Status RequireValue(bool supported, const std::string& value) {
  if (supported) return absl::OkStatus();
  return Invalid("Muster's stand-in does not support the value ", Quoted(value));
}

// Handles the flags whose values are more than a text or a count.
absl::Status ApplySpecial(const GivenFlag& flag, SrunArguments& srun) {
  const auto& [name, value] = flag;
  if (name == "--nodes") {
    const std::vector<absl::string_view> ends = absl::StrSplit(value, absl::MaxSplits('-', 1));
    ASSIGN_OR_RETURN(srun.least_hosts, Number(ends.front()));
    ASSIGN_OR_RETURN(srun.most_hosts, Number(ends.back(), srun.least_hosts));
  } else if (name == "--relative") {
    ASSIGN_OR_RETURN(srun.relative, Number(value, 0));
  } else if (name == "--gpus-per-task") {
    // The count may follow a type, as in a100:2.
    ASSIGN_OR_RETURN(srun.gpus_per_task, Number(value.substr(value.rfind(':') + 1), 0));
  } else if (name == "--wait") {
    ASSIGN_OR_RETURN(const uint32_t seconds, Number(value, 0));
    srun.wait = seconds == 0 ? absl::InfiniteDuration() : absl::Seconds(seconds);
  } else if (name == "--kill-on-bad-exit") {
    srun.kills_on_bad_exit = value != "0";
  } else if (name == "--open-mode") {
    srun.appends = value == "append";
    return RequireValue(srun.appends || value == "truncate", value);
  } else if (name == "--input") {
    srun.without_input = value == "none" || value == "/dev/null";
    return RequireValue(srun.without_input || value == "all", value);
  } else if (name == "--distribution") {
    return RequireValue(value.starts_with("block") || value.starts_with('*'), value);
  } else if (name == "--overlap") {
    srun.overlaps = true;
  } else if (name == "--label") {
    srun.labels_lines = true;
  } else if (name == "--version") {
    srun.wants_version = true;
  }
  return absl::OkStatus();
}

absl::Status Apply(const GivenFlag& flag, SrunArguments& srun) {
  const std::map<std::string, std::string*> texts = {
      {"--nodelist", &srun.hosts},      {"--exclude", &srun.excluded},
      {"--export", &srun.exported},     {"--chdir", &srun.folder},
      {"--job-name", &srun.job_name},   {"--output", &srun.output},
      {"--error", &srun.error},         {"--gpu-bind", &srun.gpu_bind},
      {"--propagate", &srun.propagated}};
  const std::map<std::string, uint32_t*> counts = {{"--ntasks", &srun.tasks},
                                                   {"--ntasks-per-node", &srun.tasks_per_host},
                                                   {"--tasks-per-node", &srun.tasks_per_host},
                                                   {"--cpus-per-task", &srun.cpus_per_task}};
  if (texts.contains(flag.name)) {
    *texts.at(flag.name) = flag.value;
  } else if (counts.contains(flag.name)) {
    ASSIGN_OR_RETURN(*counts.at(flag.name), Number(flag.value));
  } else if (flag.name == "--nodefile") {
    srun.hosts = flag.value.starts_with('/') ? flag.value : "./" + flag.value;
  }
  srun.asks_for_resources |= flag.name.starts_with("--gpus") || flag.name == "--exclusive" ||
                             (flag.name == "--gres" && flag.value.starts_with("gpu"));
  return ApplySpecial(flag, srun);
}

}  // namespace

absl::StatusOr<SrunArguments> ParseSrunArguments(const Words& words) {
  size_t next = 0;
  const absl::StatusOr<std::vector<GivenFlag>> flags = ScanFlags(kFlags, words, next);
  if (!flags.ok() && words[next - 1].starts_with("--container")) {
    return Invalid(flags.status().message(),
                   "; it runs tasks in the job's own environment, so remove "
                   "the --container flags, and give the job an `image` and `mounts`");
  }
  RETURN_IF_ERROR(flags.status());
  SrunArguments srun;
  for (const GivenFlag& flag : *flags) RETURN_IF_ERROR(Annotate(Apply(flag, srun), flag.name));
  srun.command.assign(words.begin() + next, words.end());
  if (srun.command.empty() && !srun.wants_version) return Invalid("no command was given");
  return srun;
}

}  // namespace muster
