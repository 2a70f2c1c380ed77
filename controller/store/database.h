// The controller's records on disk. Each is a proto, beside the columns that it is looked up by.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "controller/cluster/cluster.h"
#include "controller/cluster/effects.h"
#include "controller/store/sqlite.h"

namespace muster {

// One thread at a time. A record that cannot be parsed is logged and passed over.
class Database {
 public:
  // Makes the file if it is not there.
  static absl::StatusOr<Database> Open(const std::string& path);

  absl::StatusOr<StoredState> LoadCluster();
  absl::StatusOr<std::vector<v1::CredentialRecord>> LoadCredentials();

  // Returns once the changes would survive a power cut.
  absl::Status Write(const Changes& changes);

  // Each returns the latest first.
  absl::StatusOr<std::vector<v1::JobRecord>> JobWithId(uint64_t id);
  // An empty name matches any.
  absl::StatusOr<std::vector<v1::JobRecord>> LatestJob(const std::string& user,
                                                       const std::string& name);
  absl::StatusOr<std::vector<v1::JobRecord>> EndedJobs(uint64_t limit);

 private:
  explicit Database(Sqlite sqlite) : sqlite_(std::move(sqlite)) {}

  template <typename Record>
  absl::StatusOr<std::vector<Record>> Select(const std::string& sql,
                                             std::initializer_list<Sqlite::Value> values = {});
  template <typename Record>
  absl::Status WriteKeyed(absl::string_view table,
                          const std::map<std::string, std::optional<Record>>& records);

  Sqlite sqlite_;
};

}  // namespace muster
