#include "ctl/scripts/sbatch_options.h"

#include <algorithm>

#include "absl/strings/match.h"

#include "common/os/environment.h"

namespace muster {

SbatchOptions::SbatchOptions(const std::vector<SbatchOption>& options) {
  for (const SbatchOption& option : options) all_[option.name] = &option;
  untaken_ = all_;
}

const SbatchOption* SbatchOptions::Find(const std::string& name) const {
  const auto found = all_.find(name);
  return found == all_.end() ? nullptr : found->second;
}

const SbatchOption* SbatchOptions::Take(const std::string& name) {
  untaken_.erase(name);
  return Find(name);
}

std::vector<const SbatchOption*> SbatchOptions::Untaken() const {
  std::vector<const SbatchOption*> options;
  options.reserve(untaken_.size());
  for (const auto& [name, option] : untaken_) options.push_back(option);
  return options;
}

bool IsPlaceholder(const std::string& value) {
  return value.find_first_of("<{$?") != std::string::npos || absl::StrContains(value, "...");
}

absl::Status BadValue(const SbatchOption& option, absl::string_view problem, const char* key) {
  if (IsPlaceholder(option.value)) {
    problem = "this is a placeholder, and nothing in an #SBATCH line is expanded";
  }
  return option.Error(problem, "; correct the line, or override it with --set ", key, "=...");
}

void AddSlurmVariable(const std::string& name, const std::string& value, v1::JobSpec& spec) {
  if (std::ranges::count(spec.env(), name, &v1::Variable::name) == 0) {
    AddVariable(*spec.mutable_env(), name, value);
  }
}

}  // namespace muster
