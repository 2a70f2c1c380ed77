// The options of a batch script, each of which is either taken for the job or passed over.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "ctl/scripts/sbatch_lines.h"
#include "proto/job.pb.h"

namespace muster {

class SbatchOptions {
 public:
  // As in sbatch, a later option replaces an earlier one of the same name.
  explicit SbatchOptions(const std::vector<SbatchOption>& options);

  // Returns null if the script does not give it.
  const SbatchOption* Find(const std::string& name) const;
  // The same, and the option no longer counts as passed over.
  const SbatchOption* Take(const std::string& name);
  // Makes it count as passed over again.
  void PutBack(const SbatchOption& option) { untaken_[option.name] = &option; }

  std::vector<const SbatchOption*> Untaken() const;

 private:
  std::map<std::string, const SbatchOption*> all_;
  std::map<std::string, const SbatchOption*> untaken_;
};

// Returns whether the value was left for the reader to fill in, as in <N>, {nodes} or $NODES.
bool IsPlaceholder(const std::string& value);

// Returns the error for a value that cannot be used. `key` is the job key that would override it.
absl::Status BadValue(const SbatchOption& option, absl::string_view problem, const char* key);

// Gives the job a variable that Slurm would set, unless the job has its own value.
void AddSlurmVariable(const std::string& name, const std::string& value, v1::JobSpec& spec);

}  // namespace muster
