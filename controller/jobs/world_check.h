// Checks that a job's processes formed one world. Hosts that each train alone all exit with status
// 0, so nothing else would show it.
#pragma once

#include <optional>
#include <string>

#include "controller/blame/verdict.h"
#include "proto/records.pb.h"

namespace muster {

struct WorldCheck {
  // Set if the job is training as separate worlds, or as a world that it did not ask for.
  std::optional<Verdict> split;
  // Set if one host has a world of its own. That may be a step before the training, so it counts
  // as a split only if the job ends without having formed its world.
  std::optional<Verdict> lone;
  // All the hosts have formed one world.
  bool formed = false;
};

// Judges the worlds that the host has reported, in the light of the other hosts' reports.
WorldCheck CheckWorlds(const v1::JobSpec& spec, const v1::AttemptRecord& attempt, int machine_rank);

}  // namespace muster
