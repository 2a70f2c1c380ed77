// What admins ask about users' tokens.
#pragma once

#include "controller/service/coordinator.h"
#include "controller/service/gate.h"

namespace muster {

void RouteTokenService(const Gate& gate, EventLoop& loop, Coordinator& coordinator,
                       Credentials& credentials);

}  // namespace muster
