// The bash that prepares a host: venv or conda, setup, precheck, then the replaced launcher's part.
#pragma once

#include "common/os/environment.h"
#include "proto/keeper.pb.h"

namespace muster {

// `own` is what `setup` cannot override: the job's `env`, then Muster's variables.
void AddSteps(const v1::JobSpec& spec, const Variables& own, v1::Plan& plan);

}  // namespace muster
