// What an agent can do that an older one cannot. An old agent would silently pass over what it does
// not know, so each agent lists its capabilities, and a job goes only where those that it needs
// are.
//
// To add one, name it here, put it in kCapabilities, and say in CapabilitiesNeeded which jobs need
// it.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "absl/strings/string_view.h"

#include "common/job/job_spec.h"
#include "common/job/launcher.h"
#include "proto/agent.pb.h"

namespace muster {

// The agent runs a failed health check again until it passes.
inline constexpr char kHealthRecheck[] = "health-recheck";
// The agent picks each rank's GPU as the controller does, even if the ranks do not divide the GPUs.
inline constexpr char kUnevenRanks[] = "uneven-ranks";

// The agent runs `launcher: script` and `launcher: head`.
inline constexpr char kScripts[] = "scripts";

// Those of this release's agent. A name that has been released never changes its meaning.
inline constexpr std::array<const char*, 3> kCapabilities = {kHealthRecheck, kUnevenRanks,
                                                             kScripts};

inline bool HasCapability(const v1::HostInfo& agent, absl::string_view name) {
  return std::ranges::find(agent.capabilities(), name) != agent.capabilities().end();
}

// Returns what the job needs of a host of which it asks that.
inline std::vector<absl::string_view> CapabilitiesNeeded(const v1::JobSpec& spec,
                                                         const Demand& demand) {
  std::vector<absl::string_view> needed;
  const bool uneven = demand.workers < demand.gpus && demand.gpus % demand.workers != 0;
  if (uneven && LauncherOf(spec).picks_gpus) needed.emplace_back(kUnevenRanks);
  if (LauncherOf(spec).runs_script) needed.emplace_back(kScripts);
  return needed;
}

}  // namespace muster
