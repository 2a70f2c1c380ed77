// The database's tables, and the steps from each earlier format to the present one.
#pragma once

#include "absl/status/status.h"

#include "controller/store/sqlite.h"

namespace muster {

// All or nothing. An empty database goes through every step; one of a later format is refused.
absl::Status UpgradeSchema(Sqlite& sqlite);

}  // namespace muster
