// simulation: runs the logic of the controller, agents and keepers under seeded faults, checking
// the promises.

#include <iostream>

#include "common/base/text.h"
#include "common/input/flags.h"
#include "tests/simulation/world.h"

namespace muster::simulation {
namespace {

int Run(uint64_t first, uint64_t count, bool trace) {
  Outcome total;
  uint64_t failures = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const Outcome outcome = Simulate(seed, trace);
    total.digest = (total.digest * 31) + outcome.digest;
    total.steps += outcome.steps;
    total.jobs += outcome.jobs;
    total.succeeded_jobs += outcome.succeeded_jobs;
    if (outcome.violation.empty()) continue;
    ++failures;
    std::cout << "seed " << seed << " breaks " << outcome.violation << '\n' << std::flush;
  }
  std::cout << count << " seeds, " << failures << " failed; " << total.steps << " steps, "
            << total.jobs << " jobs, " << total.succeeded_jobs << " succeeded; digest "
            << total.digest << '\n';
  if (failures > 0 && !trace) std::cout << "Replay one with --seed N --trace.\n";
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace muster::simulation

int main(int argc, char** argv) {
  const auto number = [](const std::string& text) {
    return muster::ParseNumber(text, 0, UINT32_MAX);
  };
  uint64_t first = 0;
  uint64_t count = 1;
  bool trace = false;
  muster::Flags flags("simulation", "Checks Muster's promises under seeded faults.");
  flags.Add("--seed", "N", muster::Into(first, number), "The first seed (default: 0)");
  flags.Add("--count", "N", muster::Into(count, number), "How many seeds to run (default: 1)");
  flags.AddSwitch("--trace", trace, "Print all that happens");
  if (const auto exit_code = flags.Parse({argv + 1, argv + argc})) return *exit_code;
  return muster::simulation::Run(first, count, trace);
}
