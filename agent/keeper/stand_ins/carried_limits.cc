#include "agent/keeper/stand_ins/carried_limits.h"

#include <sys/resource.h>

#include <algorithm>

namespace muster {

Limits OwnLimits() {
  Limits limits;
  for (int resource = 0; resource < RLIMIT_NLIMITS; ++resource) {
    rlimit own{};
    if (getrlimit(resource, &own) != 0) continue;
    v1::ResourceLimit& limit = *limits.Add();
    limit.set_resource(resource);
    limit.set_soft(static_cast<int64_t>(own.rlim_cur));
    limit.set_hard(static_cast<int64_t>(own.rlim_max));
  }
  return limits;
}

void AdoptSoftLimits(const Limits& limits) {
  for (const v1::ResourceLimit& limit : limits) {
    const auto resource = static_cast<int>(limit.resource());
    rlimit own{};
    if (getrlimit(resource, &own) != 0) continue;
    own.rlim_cur = std::min(static_cast<rlim_t>(limit.soft()), own.rlim_max);
    setrlimit(resource, &own);
  }
}

}  // namespace muster
