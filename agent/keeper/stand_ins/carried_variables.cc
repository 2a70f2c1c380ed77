#include "agent/keeper/stand_ins/carried_variables.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

#include "common/base/text.h"

namespace muster {
namespace {

// Whether the variable says where a process runs, so that no script's value may replace a host's.
bool BelongsToHost(const Environment& start, const std::string& name) {
  return name == ValueOf(start, "MUSTER_GPU_VARIABLE") || name == "MUSTER_RANK" ||
         (name.starts_with("MUSTER_") && start.contains(name));
}

}  // namespace

void AddSetting(Settings& settings, absl::string_view name, const absl::AlphaNum& value) {
  v1::SessionCommand::Setting& setting = *settings.Add();
  setting.set_name(std::string(name));
  setting.set_value(std::string(value.Piece()));
}

v1::SessionCommand::Changes ChangesBetween(const JobView& job, const Environment& start,
                                           const Environment& wanted) {
  v1::SessionCommand::Changes changes;
  for (const auto& [name, value] : wanted) {
    const auto before = start.find(name);
    if (BelongsToHost(start, name) || (before != start.end() && before->second == value)) continue;
    // Muster's name for a host need not be in DNS, and may lead to loopback on the host itself.
    const auto master = name == "MASTER_ADDR" ? job.Find(value) : std::nullopt;
    AddSetting(*changes.mutable_set(), name, master ? job.hosts[*master].address : value);
  }
  for (const auto& [name, value] : start) {
    if (!wanted.contains(name) && !BelongsToHost(start, name)) changes.add_unset(name);
  }
  return changes;
}

Environment SharedVariables(Environment own, const v1::SessionCommand& command) {
  const std::string hook = ValueOf(own, "MUSTER_HOOK");
  for (const std::string& name : command.changes().unset()) own.erase(name);
  for (const v1::SessionCommand::Setting& setting : command.changes().set()) {
    own[setting.name()] = absl::StrReplaceAll(setting.value(), {{command.hook(), hook}});
  }
  // A first-level `bash -c` whose input is a socket reads ~/.bashrc in place of $BASH_ENV.
  if (!ParseNumber(ValueOf(own, "SHLVL"), 1, UINT32_MAX).ok()) own["SHLVL"] = absl::StrCat(1);
  return own;
}

Environment TaskVariables(const Environment& shared, const v1::SessionCommand& command, int task) {
  Environment env;
  for (const v1::SessionCommand::Setting& setting : command.tasks(task).env()) {
    env[setting.name()] = setting.value();
  }
  const std::string variable = ValueOf(shared, "MUSTER_GPU_VARIABLE");
  const Words gpus = SplitList(ValueOf(shared, variable));
  const size_t count = std::min<size_t>(command.step().gpus_per_task(), gpus.size());
  if (count > 0) {
    Words own;
    for (size_t i = 0; i < count; ++i) own.push_back(gpus[(task * count + i) % gpus.size()]);
    env[variable] = absl::StrJoin(own, ",");
  }
  return env;
}

}  // namespace muster
