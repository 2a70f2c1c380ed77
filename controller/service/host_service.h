// What users and admins ask about hosts.
#pragma once

#include "controller/service/coordinator.h"
#include "controller/service/gate.h"

namespace muster {

void RouteHostService(const Gate& gate, EventLoop& loop, Coordinator& coordinator,
                      Credentials& credentials);

}  // namespace muster
