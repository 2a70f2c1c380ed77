#include "common/job_spec.h"

#include <algorithm>
#include <csignal>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"

#include "common/address.h"
#include "common/signals.h"
#include "common/status.h"
#include "common/text.h"
#include "common/times.h"

namespace muster {
namespace {

// The kernel's limit on one argument or variable.
constexpr size_t kMaxWordBytes = (size_t{128} << 10) - 1;
constexpr size_t kMaxSpecBytes = size_t{2} << 20;

absl::Status CheckWord(absl::string_view word) {
  if (absl::StrContains(word, '\0')) return Invalid("a zero byte cannot be passed to a program");
  if (word.size() > kMaxWordBytes) return Invalid("longer than Linux's limit of 128 KiB");
  return absl::OkStatus();
}

absl::Status CheckRanks(const v1::JobSpec& spec) {
  for (int i = 0; i < std::max(spec.hosts_size(), 1); ++i) {
    RETURN_IF_ERROR(CheckRanksFitGpus(RanksOn(spec, i), GpuCount(GpusOn(spec, i)).value_or(0)));
  }
  return absl::OkStatus();
}

absl::Status CheckDurations(const v1::JobSpec& spec) {
  for (const auto* duration :
       {&spec.stop_grace(), &spec.failure_grace(), &spec.prepare_timeout(), &spec.timeout()}) {
    if (FromProto(*duration) < absl::ZeroDuration() || FromProto(*duration) > kLongestDuration) {
      return Invalid("a duration must be from 0 to 3650d");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckJobName(const std::string& name) {
  if (name.empty() || name.size() > 200 || Printable(name) != name ||
      name.find_first_of("\n\t") != std::string::npos) {
    return Invalid(Quoted(name), " is not one line of 1 to 200 bytes");
  }
  return absl::OkStatus();
}

absl::Status CheckCommand(const v1::Command& command) {
  const auto& words = command.argv().words();
  if (absl::StripAsciiWhitespace(words.empty() ? command.shell() : words[0]).empty()) {
    return Invalid("there is nothing to run");
  }
  for (const std::string& word : words) RETURN_IF_ERROR(CheckWord(word));
  return CheckWord(command.shell());
}

absl::Status CheckVariable(const v1::Variable& variable) {
  const std::string& name = variable.name();
  if (name.empty() || absl::ascii_isdigit(name[0]) ||
      !std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; })) {
    return Invalid(Quoted(name.substr(0, name.find('='))),
                   absl::StrContains(name, '=')
                       ? " is followed by '='; write NAME: VALUE"
                       : " is not a variable's name; use letters, digits and _");
  }
  return Annotate(CheckWord(absl::StrCat(name, "=", variable.value())), name);
}

absl::Status CheckGpuRequest(const v1::GpuRequest& gpus) {
  if (GpuCount(gpus) > kMaxRanksPerHost) return Invalid("more than the limit of 1,024 GPUs a host");
  absl::flat_hash_set<std::string> seen;
  for (const std::string& id : gpus.ids().ids()) {
    RETURN_IF_ERROR(CheckDeviceId(id));
    if (!seen.insert(id).second) return Invalid("GPU ", id, " is named twice");
  }
  return absl::OkStatus();
}

absl::Status CheckDeviceId(const std::string& id) {
  if (id.size() <= 100 && CheckHostName(id).ok()) return absl::OkStatus();
  return Invalid(Quoted(id), " is not a GPU's number or UUID");
}

absl::Status CheckHosts(const v1::JobSpec& spec) {
  if (spec.host_count() > 0 && !spec.hosts().empty()) return Invalid("give a count or names");
  if (HostCount(spec) > kMaxHosts) return Invalid("more than the limit of 16,384 hosts");
  absl::flat_hash_set<std::string> seen;
  for (const v1::HostRequest& host : spec.hosts()) {
    RETURN_IF_ERROR(CheckHostName(host.name()));
    if (!seen.insert(host.name()).second) return Invalid(Quoted(host.name()), " is named twice");
    RETURN_IF_ERROR(Annotate(CheckGpuRequest(host.gpus()), host.name()));
  }
  return absl::OkStatus();
}

absl::Status CheckJobSpec(const v1::JobSpec& spec) {
  if (spec.ByteSizeLong() > kMaxSpecBytes) {
    return Invalid("the job and its variables are larger than the limit of 2 MiB");
  }
  RETURN_IF_ERROR(Annotate(CheckJobName(spec.name()), "name"));
  RETURN_IF_ERROR(Annotate(CheckCommand(spec.command()), "command"));
  RETURN_IF_ERROR(Annotate(CheckHosts(spec), "hosts"));
  RETURN_IF_ERROR(Annotate(CheckGpuRequest(spec.gpus()), "gpus"));
  RETURN_IF_ERROR(Annotate(CheckRanks(spec), "ranks_per_host"));
  RETURN_IF_ERROR(Annotate(CheckWord(spec.workdir()), "workdir"));
  if (!spec.workdir().starts_with('/') && spec.workdir() != "~" &&
      !spec.workdir().starts_with("~/")) {
    return Invalid("workdir: ", Quoted(spec.workdir()), " must start with / or ~/");
  }
  if (absl::StrContains(spec.setup(), '\0')) return Invalid("setup: it holds a zero byte");
  for (const auto* variables : {&spec.env(), &spec.inherited_env()}) {
    for (const v1::Variable& variable : *variables) {
      RETURN_IF_ERROR(Annotate(CheckVariable(variable), "env"));
    }
  }
  if (!spec.master_addr().empty()) {
    RETURN_IF_ERROR(Annotate(CheckAddress(spec.master_addr()), "master_addr"));
  }
  if (spec.master_port() > UINT16_MAX) return Invalid("master_port: it must be at most 65535");
  if (!IsSignal(spec.stop_signal())) return Invalid("stop_signal: there is no such signal");
  return CheckDurations(spec);
}

void FillDefaults(v1::JobSpec& spec) {
  if (spec.name().empty()) spec.set_name("job");
  if (spec.workdir().empty()) spec.set_workdir("~");
  if (spec.stop_signal() == 0) spec.set_stop_signal(SIGTERM);
  if (!spec.has_stop_grace()) *spec.mutable_stop_grace() = ToProto(absl::Seconds(30));
  if (!spec.has_failure_grace()) *spec.mutable_failure_grace() = ToProto(absl::Seconds(5));
  if (!spec.has_prepare_timeout()) *spec.mutable_prepare_timeout() = ToProto(absl::Minutes(15));
}

uint32_t HostCount(const v1::JobSpec& spec) {
  return spec.hosts().empty() ? std::max(spec.host_count(), 1U) : spec.hosts_size();
}

const v1::GpuRequest& GpusOn(const v1::JobSpec& spec, size_t machine_rank) {
  if (spec.hosts().empty()) return spec.gpus();
  const v1::HostRequest& host = spec.hosts(static_cast<int>(machine_rank));
  return host.has_gpus() ? host.gpus() : spec.gpus();
}

uint32_t RanksOn(const v1::JobSpec& spec, size_t machine_rank) {
  const uint32_t own =
      spec.hosts().empty() ? 0 : spec.hosts(static_cast<int>(machine_rank)).ranks();
  return own > 0 ? own : spec.ranks_per_host();
}

std::optional<uint32_t> GpuCount(const v1::GpuRequest& gpus) {
  if (gpus.has_ids()) return gpus.ids().ids_size();
  if (gpus.has_count()) return gpus.count();
  return std::nullopt;
}

uint32_t WorkerCount(uint32_t ranks, size_t gpus) {
  return ranks > 0 ? ranks : std::max<size_t>(gpus, 1);
}

absl::Status CheckRanksFitGpus(uint32_t ranks, size_t gpus) {
  if (ranks > kMaxRanksPerHost) return Invalid("more than the limit of 1,024 ranks a host");
  if (ranks == 0 || ranks >= gpus || gpus % ranks == 0) return absl::OkStatus();
  return Invalid(Count(ranks, "rank"), " cannot share ", Count(gpus, "GPU"),
                 " evenly; choose a number that divides ", gpus, ", or set gpus");
}

std::string CommandText(const v1::Command& command) {
  if (command.has_shell()) return command.shell();
  return absl::StrJoin(command.argv().words(), " ", [](std::string* text, const std::string& word) {
    *text += ShellQuote(word);
  });
}

bool HasEnded(v1::JobStatus::State state) { return state >= v1::JobStatus::SUCCEEDED; }

}  // namespace muster
